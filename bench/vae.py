"""Encodes one clip with a Wan 2.1 VAE of the real size and random weights, in diffusers and in reel.

Both run on one thread and are compared by CPU time, which other work on the machine changes little. reel's time is
its whole process; diffusers' is the call alone.
"""

import argparse
import resource
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from diffusers.models.autoencoders import autoencoder_kl_wan
from safetensors.torch import load_file, save_file


def run_diffusers(folder: Path, size: list[int]) -> tuple[torch.Tensor, float]:
    """Leaves the model and the clip in `folder`. Returns the moments and the seconds."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    vae_class: Any = autoencoder_kl_wan.AutoencoderKLWan
    vae = vae_class().eval().requires_grad_(False)
    vae.save_pretrained(folder / "vae")
    video = torch.rand(1, 3, *size) * 2 - 1
    save_file({"video": video}, folder / "in.safetensors")
    start = time.process_time()
    moments = vae.encode(video).latent_dist.parameters
    return moments, time.process_time() - start


def run_reel(program: Path, folder: Path) -> tuple[torch.Tensor, float]:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    keys = ["model=.", "video=in.safetensors", "out=out.safetensors", "threads=1", "device=cpu"]
    subprocess.run([program.resolve(), "encode", *keys], cwd=folder, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return load_file(folder / "out.safetensors")["moments"], seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reel", type=Path, default=Path("build/reel"))
    parser.add_argument("--size", type=int, nargs=3, default=[9, 256, 256], metavar=("FRAMES", "HEIGHT", "WIDTH"))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        expected, theirs = run_diffusers(Path(name), args.size)
        moments, ours = run_reel(args.reel, Path(name))
    error = torch.linalg.norm(moments - expected) / torch.linalg.norm(expected)
    print(f"diffusers {theirs:.1f} s, reel {ours:.1f} s: {theirs / ours:.1f} times as fast; error {error:.1e}")


if __name__ == "__main__":
    main()
