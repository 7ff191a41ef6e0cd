"""LTX-Video's pipelines load what `reel train` writes, and sample from it what `reel generate` does."""

import json
import os
import subprocess
from pathlib import Path

import diffusers
import peft
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

MODEL = Path(__file__).resolve().parents[1] / "fixtures" / "ltx"
SIZE = {"num_frames": 17, "height": 64, "width": 96}
SAMPLING = {"prompt": "a red square", "negative_prompt": "grey floor", "num_inference_steps": 4, **SIZE}
LORA_FILE = "pytorch_lora_weights.safetensors"


def reel(command, **keys):
    subprocess.run([os.environ["REEL"], command, *(f"{key}={value}" for key, value in keys.items())], check=True)


def error(ours, theirs):
    return ((ours - theirs).norm() / theirs.norm()).item()


def train(folder, **keys):
    torch.manual_seed(0)
    (folder / "clips").mkdir()
    for name in ("red", "grey"):
        save_file({"video": torch.rand(1, 3, 17, 64, 96) * 2 - 1}, folder / "clips" / f"{name}.safetensors")
        (folder / "clips" / f"{name}.txt").write_text(f"a {name} square")
    reel("train", model=MODEL, data=folder / "clips", output_dir=folder, train_steps=12, lr=0.01, **SIZE, **keys)
    return folder / "run" / "final"


def load_pipeline(**components):
    return diffusers.LTXPipeline.from_pretrained(MODEL, torch_dtype=torch.float32, **components)


def sampling_error(pipeline, folder, options=None, **keys):
    noise = torch.randn(1, 4, 3, 2, 3)
    save_file({"noise": noise}, folder / "noise.safetensors")
    out = folder / "sample.safetensors"
    reel("generate", model=MODEL, noise=folder / "noise.safetensors", out=out, **SAMPLING, **(options or {}), **keys)
    frames = pipeline(latents=pipeline._pack_latents(noise), output_type="pt", **SAMPLING, **(options or {})).frames
    return error(load_file(out)["video"], frames.transpose(1, 2) * 2 - 1)


@pytest.fixture(scope="module")
def lora(tmp_path_factory):
    return train(tmp_path_factory.mktemp("lora"), rank=4, lora_alpha=10, lora_metadata='{"trigger": "square"}')


def test_diffusers_plays_our_lora_at_its_trained_strength(lora, tmp_path):
    pipeline = load_pipeline()
    assert sampling_error(pipeline, tmp_path, lora=lora) > 0.05
    pipeline.load_lora_weights(lora, weight_name=LORA_FILE)
    assert sampling_error(pipeline, tmp_path, lora=lora) < 1e-3


def test_finetrainers_settings_in_our_lora_give_the_same(lora, tmp_path):
    with safe_open(lora / LORA_FILE, "pt") as file:
        metadata = file.metadata()
    assert metadata["trigger"] == "square"
    pipeline = load_pipeline()
    pipeline.transformer.add_adapter(peft.LoraConfig(**json.loads(metadata["lora_config"])))
    layers = {name.removeprefix("transformer."): value for name, value in load_file(lora / LORA_FILE).items()}
    assert not peft.set_peft_model_state_dict(pipeline.transformer, layers).unexpected_keys
    assert sampling_error(pipeline, tmp_path, lora=lora) < 1e-3


def test_diffusers_loads_our_transformer_and_scheduler(tmp_path):
    final = train(tmp_path, training_type="full-finetune")
    transformer, report = diffusers.LTXVideoTransformer3DModel.from_pretrained(
        final / "transformer", output_loading_info=True
    )
    assert not any(report.values())
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler.from_pretrained(final / "scheduler")
    assert sampling_error(load_pipeline(), tmp_path, weights=final) > 0.05
    assert sampling_error(load_pipeline(transformer=transformer, scheduler=scheduler), tmp_path, weights=final) < 1e-3


def test_the_decoders_timestep_means_what_it_does_in_diffusers(tmp_path):
    pipeline = load_pipeline(vae=diffusers.AutoencoderKLLTXVideo.from_pretrained(MODEL / "vae_0.9.5"))
    options = {"decode_timestep": 0.05, "decode_noise_scale": 0.0}
    assert sampling_error(pipeline, tmp_path, options, vae_id=MODEL / "vae_0.9.5") < 1e-3
