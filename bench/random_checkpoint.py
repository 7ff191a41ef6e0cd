"""Writes a full-size transformer with random bfloat16 weights, sharded as diffusers publishes one, for trial runs.

Only one shard is in memory at a time.
"""

import argparse
import json
from pathlib import Path

import diffusers
import torch
from cases import MODELS, Settings, read_config
from huggingface_hub import split_state_dict_into_shards_factory
from safetensors.torch import save_file

STEM = "diffusion_pytorch_model"


def random_tensor(name: str, shape: torch.Size) -> torch.Tensor:
    """At a scale that keeps activations near 1."""
    values = torch.empty(shape, dtype=torch.bfloat16)
    if len(shape) > 1:
        return values.normal_(0, values[0].numel() ** -0.5)
    return values.normal_(1 if name.endswith("weight") else 0, 0.02)


def write_transformer(config: Settings, folder: Path, shard_size: str) -> int:
    """Returns the number of parameters."""
    with torch.device("meta"):
        model = getattr(diffusers, config["_class_name"]).from_config(config)
    shapes = {name: value.shape for name, value in model.state_dict().items()}
    split = split_state_dict_into_shards_factory(
        shapes,
        get_storage_size=lambda shape: shape.numel() * torch.bfloat16.itemsize,
        filename_pattern=STEM + "{suffix}.safetensors",
        max_shard_size=shard_size,
    )
    folder.mkdir(parents=True)
    for file, names in split.filename_to_tensors.items():
        save_file({name: random_tensor(name, shapes[name]) for name in names}, folder / file, {"format": "pt"})
    if split.is_sharded:
        index = {"metadata": split.metadata, "weight_map": split.tensor_to_filename}
        (folder / f"{STEM}.safetensors.index.json").write_text(json.dumps(index, indent=2) + "\n")
    # Last, so that an interrupted run leaves no model.
    model.save_config(folder)
    return sum(shape.numel() for shape in shapes.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=sorted(path.name for path in MODELS.iterdir()))
    parser.add_argument("out", type=Path, help="the model's folder, which gets transformer/")
    parser.add_argument("--shard-size", default="1GB")
    parser.add_argument("--changes", type=json.loads, default={}, help='to the config, such as {"num_layers": 2}')
    args = parser.parse_args()
    folder = args.out / "transformer"
    if folder.exists():
        parser.error(f"{folder} exists; remove it, or choose another folder")
    torch.manual_seed(0)
    count = write_transformer(read_config(args.model) | args.changes, folder, args.shard_size)
    print(f"wrote {count:,} parameters to {folder}")


if __name__ == "__main__":
    main()
