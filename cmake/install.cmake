# The program, both libraries, the public headers and a pkg-config file.
include(GNUInstallDirs)
install(TARGETS reel_cli reel reel_static)
install(DIRECTORY include/reel TYPE INCLUDE)

set(private_libraries ${SMALL_LIBRARIES_LDFLAGS} ${OpenMP_C_FLAGS} -pthread -lm)
if(REEL_MEDIA AND FFMPEG_FOUND)
  list(APPEND private_libraries ${FFMPEG_LDFLAGS})
endif()
if(REEL_ONEDNN AND ONEDNN_INCLUDE AND ONEDNN_LIBRARY)
  list(APPEND private_libraries ${ONEDNN_LIBRARY})
endif()
list(JOIN private_libraries " " private_libraries)
# Paths are relative to the file itself, so that it holds under any `cmake --install --prefix`.
file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/reel.pc.in reel.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/reel.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
