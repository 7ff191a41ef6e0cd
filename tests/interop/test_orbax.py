"""Orbax writes Wan checkpoints in every form for reel to read, and restores those that reel writes."""

import json
import os
import subprocess
from pathlib import Path

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"
os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import ml_dtypes
import numpy as np
import orbax.checkpoint as ocp
import pytest
from safetensors.numpy import load_file

THEIRS = Path(__file__).resolve().parents[1] / "fixtures" / "orbax" / "maxdiffusion"
WEIGHTS = "transformer/diffusion_pytorch_model.safetensors"
MESH = jax.sharding.Mesh(np.array(jax.devices()).reshape(2, 2), ("a", "b"))
STAY_FLOAT32 = ("norm", "condition_embedder", "scale_shift_table")


def reel(*words):
    done = subprocess.run([os.environ["REEL"], *map(str, words)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stderr


def manager(folder, **storage):
    handler = ocp.PyTreeCheckpointHandler(**storage) if storage else ocp.StandardCheckpointHandler()
    return ocp.CheckpointManager(
        folder, item_handlers={"wan_config": ocp.JsonCheckpointHandler(), "wan_state": handler}
    )


def on_mesh(*axes):
    return jax.sharding.NamedSharding(MESH, jax.sharding.PartitionSpec(*axes))


def restore(folder):
    """The latest step's number, config and tree, by the calls that maxdiffusion makes."""
    with manager(folder) as checkpoints:
        step = checkpoints.latest_step()
        layout = checkpoints.item_metadata(step).wan_state
        wanted = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=on_mesh()), layout)
        items = ocp.args.Composite(wan_config=ocp.args.JsonRestore(), wan_state=ocp.args.StandardRestore(wanted))
        restored = checkpoints.restore(step, args=items)
    return step, restored.wan_config, restored.wan_state


def flat(tree):
    return {jax.tree_util.keystr(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}


def assert_same_bits(actual, expected):
    assert expected
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (array.dtype, array.shape), name
        assert actual[name].tobytes() == array.tobytes(), name


def as_trained(name, array):
    return array if any(part in name for part in STAY_FLOAT32) else array.astype(ml_dtypes.bfloat16)


def cut_up(path, leaf):
    """In maxdiffusion's default dtypes, and split over the mesh on its last two even axes."""
    array = as_trained(jax.tree_util.keystr(path), np.asarray(leaf)) if leaf.ndim else leaf
    names = ["a", "b"]
    axes = [names.pop() if names and size % 2 == 0 else None for size in reversed(array.shape)]
    return jax.device_put(array, on_mesh(*reversed(axes)))


def unstacked(params):
    layers = {layer: jax.tree.map(lambda leaf, i=layer: leaf[i], params["blocks"]) for layer in range(2)}
    return {**params, "blocks": layers}


def save(folder, step, config, state, **storage):
    with manager(folder, **storage) as checkpoints:
        items = ocp.args.Composite(wan_config=ocp.args.JsonSave(config), wan_state=ocp.args.PyTreeSave(state))
        checkpoints.save(step, args=items)


@pytest.fixture(scope="module")
def theirs():
    """The fixture lacks _sharding, so its arrays are restored onto this mesh."""
    return restore(THEIRS / "checkpoints")


@pytest.mark.parametrize("ocdbt", [True, False])
@pytest.mark.parametrize(("zarr3", "stacked"), [(False, True), (True, True), (False, False)])
def test_bfloat16_in_many_chunks_is_read(tmp_path, theirs, ocdbt, zarr3, stacked):
    _, config, state = theirs
    params = jax.tree.map_with_path(cut_up, state["params"] if stacked else unstacked(state["params"]))
    save(tmp_path / "in", 3, config, params, use_ocdbt=ocdbt, use_zarr3=zarr3)
    reel("convert", f"in={tmp_path}/in", f"out={tmp_path}/out", "to=diffusers")
    expected = {name: as_trained(name, array) for name, array in load_file(THEIRS / WEIGHTS).items()}
    assert_same_bits(load_file(tmp_path / "out" / WEIGHTS), expected)


def test_bfloat16_moments_behind_clipping_come_back(tmp_path, theirs):
    _, config, state = theirs
    state = jax.tree.map_with_path(cut_up, state)
    save(tmp_path / "in", 10, config, {**state, "opt_state": [None, [None, state["opt_state"]]]}, use_ocdbt=True)
    reel("convert", f"in={tmp_path}/in", f"out={tmp_path}/out", "to=orbax")
    step, _, restored = restore(tmp_path / "out")
    assert step == 10
    assert_same_bits(flat(restored), flat(state))


@pytest.mark.parametrize("stacked", [True, False])
def test_diffusers_weights_are_restored_as_their_tree(tmp_path, theirs, stacked):
    reel("convert", f"in={THEIRS}/transformer", f"out={tmp_path}/out", "to=orbax", f"scan_layers={stacked}")
    step, config, restored = restore(tmp_path / "out")
    expected = theirs[2]["params"]
    if not stacked:
        expected = unstacked(expected)
        expected["blocks"] = {str(layer): block for layer, block in expected["blocks"].items()}
    assert (step, config) == (0, json.loads((THEIRS / "transformer" / "config.json").read_text()))
    assert_same_bits(flat(restored), flat(expected))


def test_our_checkpoint_is_restored_with_its_optimizer(tmp_path, theirs):
    sizes = ["num_frames=1", "height=16", "width=32", "max_sequence_length=8", "synthetic_data=true"]
    reel("train", f"model={THEIRS}", f"output_dir={tmp_path}", "training_type=full", "max_train_steps=4", *sizes)
    ours = tmp_path / "run" / "checkpoints" / "4"
    reel("convert", f"in={ours}", f"out={tmp_path}/out", "to=orbax")
    step, _, restored = restore(tmp_path / "out")
    assert flat(restored).keys() == flat(theirs[2]).keys()
    adam, _, schedule = restored["opt_state"]
    assert (step, restored["step"], adam["count"], schedule["count"]) == (3, 4, 4, 4)
    weights, moments = load_file(ours / "weights.safetensors"), load_file(ours / "optimizer.safetensors")
    for tree, tensors, kind in [
        (restored["params"], weights, ""),
        (adam["mu"], moments, "first_moment/"),
        (adam["nu"], moments, "second_moment/"),
    ]:
        kernel = tree["blocks"]["ffn"]["proj_out"]["kernel"]["value"][1]
        assert np.array_equal(kernel, tensors[f"{kind}blocks.1.ffn.net.2.weight"].T)
