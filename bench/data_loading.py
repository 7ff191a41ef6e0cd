"""Times `reel prepare` on many tiny clips, where the work around the encoder is all that there is.

The clips are distinct 8x8 tensor files named by a JSONL listing, and no VAE runs. Each count is prepared twice: into
an empty cache, and then with the cache full.
"""

import argparse
import json
import os
import struct
import subprocess
import tempfile
import time
from pathlib import Path

MODEL = Path(__file__).parent.parent / "tests/fixtures/data/model"
VALUES = 3 * 8 * 8
# reel remembers a file's digest only once the file is this old.
SETTLE_SECONDS = 4


def write_clips(folder: Path, count: int) -> None:
    header = json.dumps({"video": {"dtype": "F32", "shape": [1, 3, 1, 8, 8], "data_offsets": [0, 4 * VALUES]}}).encode()
    with (folder / "metadata.jsonl").open("w") as listing:
        for number in range(count):
            name = f"{number}.safetensors"
            pixels = struct.pack("<f", number / count) * VALUES
            (folder / name).write_bytes(struct.pack("<Q", len(header)) + header + pixels)
            listing.write(json.dumps({"file_name": name, "caption": f"clip {number % 100}"}) + "\n")
    time.sleep(SETTLE_SECONDS)


def prepare(reel: str, clips: Path, out: Path) -> str:
    keys = ["use_vae=false", "text_encoding=words", "num_frames=1", "height=8", "width=8"]
    start = time.monotonic()
    command = [reel, "prepare", f"model={MODEL}", f"data={clips}", f"output_dir={out}", *keys]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    cpu = usage.ru_utime + usage.ru_stime
    return f"{time.monotonic() - start:.2f} s, {cpu:.2f} s of CPU, {usage.ru_maxrss / 1024:.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reel", default="build/reel")
    parser.add_argument("counts", type=int, nargs="*", default=[1000, 10000, 100000])
    arguments = parser.parse_args()
    for count in arguments.counts:
        with tempfile.TemporaryDirectory() as clips, tempfile.TemporaryDirectory() as out:
            write_clips(Path(clips), count)
            for cache in ("empty", "full"):
                print(f"{count} clips, {cache} cache: {prepare(arguments.reel, Path(clips), Path(out))}", flush=True)


if __name__ == "__main__":
    main()
