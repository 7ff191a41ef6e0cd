#!/usr/bin/env bash
# Each folder of src/ may include only itself and those before it, and cli/ only its own and the public headers.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly ORDER=(base storage formats media graph plan backend runtime selfcheck nn diffusion models config data train
                convert commands)
status=0

# Reports each quoted include under the folder $1 whose path does not match the pattern $2, or that climbs.
check() {
    local faults
    faults=$(grep -rnP "^\s*#\s*include\s*\"(?!($2)\")|^\s*#\s*include.*\.\./" "$1") || return 0
    printf '%s\n' "$faults" "$1 may not include the above" >&2
    status=1
}

allowed=reel
for folder in "${ORDER[@]}"; do
    allowed+="|$folder"
    [[ ! -d src/$folder ]] || check "src/$folder" "($allowed)/.*|[^/]*"
done
check cli 'reel/.*|[^/]*'
check include 'reel/.*'

for path in src/*; do
    [[ " ${ORDER[*]} " == *" ${path#src/} "* ]] && continue
    echo "$path has no place in the order in $0" >&2
    status=1
done
exit $status
