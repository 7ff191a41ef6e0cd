"""GD-VDM's networks against video-diffusion-pytorch, and the .pt files that pass between reel and PyTorch."""

import importlib.util
import os
import subprocess
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

ROOT = Path(__file__).resolve().parents[2]
spec = importlib.util.spec_from_file_location("vdm_fixtures", ROOT / "tools" / "fixtures" / "vdm.py")
vdm = importlib.util.module_from_spec(spec)
spec.loader.exec_module(vdm)

TINY_RUN = ["synthetic_data=true", "num_frames=2", "height=4", "width=4", "max_train_steps=3"]


def reel(folder, *words, status=0):
    done = subprocess.run([os.environ["REEL"], *words], cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stderr


def family(sizes):
    return "model=vid2vid" if sizes.condition_channels else "model=vdm"


def check_replay(folder, sizes, model, weights, clip):
    batch = vdm.random_batch(sizes, *clip)
    save_file(batch, folder / "batch.safetensors")
    reel(folder, "replay", family(sizes), f"weights={weights}", "batch=batch.safetensors", "out=out.safetensors")
    ours, theirs = load_file(folder / "out.safetensors"), vdm.replay(model, batch)
    assert ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        if name.endswith(".proj.bias") and len(expected) == 8:  # a norm of one channel a group cancels it
            assert ours[name].norm() < 1e-5, name
        else:
            assert (ours[name] - expected).norm() <= 1e-4 * expected.norm(), name


@pytest.mark.parametrize(
    ("sizes", "clip"),
    [
        (vdm.Sizes(64, (1, 2, 4, 8), 8), (1, 10, 16, 16)),
        (vdm.Sizes(32, (1, 2), 4), (1, 4, 40, 24)),
        (vdm.Sizes(40, (3, 1), 5, channels=1), (3, 2, 6, 18)),
        (vdm.Sizes(16, (1, 1, 2, 2, 3), 1, channels=4), (1, 3, 32, 16)),
        (vdm.Sizes(8, (2,), 2), (2, 70, 1, 3)),
        (vdm.Sizes(16, (1, 2), 2), (2, 1, 8, 8)),
        (vdm.Sizes(16, (1, 2, 4), 3, condition_channels=3), (2, 5, 12, 20)),
        (vdm.Sizes(24, (2, 3), 1, condition_channels=1, timesteps=200), (1, 9, 10, 6)),
    ],
)
def test_replay_matches_at_any_size(tmp_path, sizes, clip):
    torch.manual_seed(0)
    model = vdm.randomised(vdm.network(sizes))
    torch.save({"step": 0, "model": model.state_dict(), "ema": model.state_dict(), "scaler": {}}, tmp_path / "model.pt")
    check_replay(tmp_path, sizes, model, "model.pt", clip)


@pytest.mark.parametrize("sizes", [vdm.Sizes(16, (1, 2), 2), vdm.Sizes(8, (1, 2), 8, condition_channels=3)])
def test_pytorch_loads_a_trained_model_under_upstreams_keys(tmp_path, sizes):
    keys = [f"dim={sizes.dim}", "dim_mults=1,2", f"heads={sizes.heads}", "lr=1e-2", "step_start_ema=0"]
    reel(tmp_path, "train", family(sizes), *keys, *TINY_RUN)
    ours = torch.load(tmp_path / "out/run/final/model.pt", weights_only=True)
    upstream = torch.load(vdm.FIXTURES / family(sizes).removeprefix("model=") / "model-1.pt", weights_only=True)
    assert ours.keys() == upstream.keys()
    assert (ours["step"], ours["scaler"]) == (3, {})
    for part in ("model", "ema"):
        layouts = [{name: (t.dtype, t.shape) for name, t in file[part].items()} for file in (ours, upstream)]
        assert layouts[0] == layouts[1]
    model = vdm.network(sizes)
    model.load_state_dict(vdm.without_aliases(ours["ema"]))
    torch.manual_seed(0)
    check_replay(tmp_path, sizes, model, "out/run/final", (1, 3, 4, 6))


def test_pytorchs_scaler_takes_the_saved_loss_scale(tmp_path):
    reel(tmp_path, "train", "model=vdm", "dim=8", "dim_mults=1", "heads=1", "loss_scale=1024", *TINY_RUN)
    scaler = torch.amp.GradScaler("cpu")
    scaler.load_state_dict(torch.load(tmp_path / "out/run/final/model.pt", weights_only=True)["scaler"])
    assert scaler.state_dict() == torch.amp.GradScaler("cpu", 1024.0).state_dict() | {"_growth_tracker": 3}


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: torch.nn.Linear(2, 2), "torch.nn.modules.linear"),
        (lambda: torch.nn.Linear(2, 2).state_dict(), "holds no GD-VDM network"),
        (lambda: vdm.Unet3D(8, cond_dim=4, dim_mults=(1,)).state_dict(), "takes a text or a vector"),
        (lambda: vdm.Unet3D(8, dim_mults=(1,), use_sparse_linear_attn=False).state_dict(), "downs.0.2"),
        (lambda: vdm.Unet3D(8, dim_mults=(1,), attn_dim_head=16).state_dict(), "to_qkv.weight"),
    ],
)
def test_a_foreign_file_is_named(tmp_path, make, words):
    torch.save(make(), tmp_path / "other.pt")
    message = reel(tmp_path, "generate", "model=vdm", "weights=other.pt", "out=out.safetensors", status=2)
    assert "other.pt" in message
    assert words in message
