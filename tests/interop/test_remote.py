"""Downloads against huggingface_hub, and gs:// against a public emulator of Cloud Storage on loopback."""

import json
import os
import socket
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path

import huggingface_hub
import pytest
from gcp_storage_emulator.server import create_server

MODEL = "google/flan-t5-small"
WAN = Path(__file__).resolve().parents[1] / "fixtures" / "wan"


@pytest.fixture
def emulator(monkeypatch, tmp_path):
    """Every Google endpoint leads to it."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server = create_server("127.0.0.1", port, in_memory=True, default_bucket="bucket")
    server.start()
    url = f"http://127.0.0.1:{port}"
    for name in ("STORAGE_EMULATOR_HOST", "CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE", "CLOUDSDK_AUTH_TOKEN_HOST"):
        monkeypatch.setenv(name, url)
    monkeypatch.setenv("GCE_METADATA_HOST", f"127.0.0.1:{port}")
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)
    yield url
    server.stop()


def reel(command, **keys):
    words = [os.environ["REEL"], command, *(f"{key}={value}" for key, value in keys.items())]
    result = subprocess.run(words, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.usefixtures("emulator")
def test_huggingface_hub_finds_what_reel_downloaded(tmp_path, monkeypatch):
    cache = tmp_path / "hub"
    try:
        weights = huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(MODEL, "model.safetensors"))
        theirs = Path(huggingface_hub.hf_hub_download(MODEL, "tokenizer.json", cache_dir=cache))
    except OSError as error:
        pytest.skip(f"{MODEL} cannot be had: {error}")
    before = theirs.stat()
    (tmp_path / "transformer").mkdir()
    (tmp_path / "transformer" / "config.json").write_text('{"_class_name": "WanTransformer3DModel", "text_dim": 512}')
    keys = {"model": tmp_path, "text_encoder_id": MODEL, "tokenizer_id": MODEL, "cache_dir": cache, "prompt": "a fox"}
    reel("encode", **keys, out=tmp_path / "online.safetensors")

    found = Path(huggingface_hub.hf_hub_download(MODEL, "model.safetensors", cache_dir=cache, local_files_only=True))
    assert (found.resolve().name, found.stat().st_size) == (weights.etag, weights.size)
    assert found.parent.name == weights.commit_hash
    stamp = found.stat().st_mtime_ns
    assert Path(huggingface_hub.hf_hub_download(MODEL, "model.safetensors", cache_dir=cache)) == found
    assert (found.stat().st_mtime_ns, theirs.stat().st_mtime_ns) == (stamp, before.st_mtime_ns)
    scan = huggingface_hub.scan_cache_dir(cache)
    assert not scan.warnings
    (revision,) = next(iter(scan.repos)).revisions
    tokenizer = {"tokenizer.json", "spiece.model", "tokenizer_config.json", "special_tokens_map.json"}
    assert {file.file_name for file in revision.files} == {"config.json", "model.safetensors", *tokenizer}

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    reel("encode", **keys, out=tmp_path / "offline.safetensors")
    assert (tmp_path / "online.safetensors").read_bytes() == (tmp_path / "offline.safetensors").read_bytes()


def test_a_run_in_the_emulator_resumes_elsewhere_with_the_same_bits(emulator, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", emulator)
    keys = {"model": WAN, "synthetic_data": "true", "num_frames": 1, "height": 16, "width": 32, "checkpoint_every": 2}
    keys |= {"lr_scheduler": "constant", "checkpointing_limit": 1, "gcs_metrics": "true", "max_sequence_length": 16}
    reel("train", **keys, max_train_steps=4, output_dir=tmp_path / "local")
    remote = {**keys, "output_dir": "gs://bucket/my runs"}
    reel("train", **remote, max_train_steps=2, gcs_cache_dir=tmp_path / "first")
    assert "resuming" in reel("train", **remote, max_train_steps=4, gcs_cache_dir=tmp_path / "second").stderr

    def read(name):
        name = urllib.parse.quote(f"my runs/run/{name}", safe="")
        with urllib.request.urlopen(f"{emulator}/download/storage/v1/b/bucket/o/{name}?alt=media") as reply:
            return reply.read()

    result = "final/pytorch_lora_weights.safetensors"
    assert read(result) == (tmp_path / "local" / "run" / result).read_bytes()
    assert [json.loads(line)["step"] for line in read("metrics/metrics.jsonl").splitlines()] == [0, 1, 2, 3]
    with urllib.request.urlopen(f"{emulator}/storage/v1/b/bucket/o") as reply:
        names = [item["name"] for item in json.load(reply)["items"]]
    assert "my runs/run/final/commit_success.txt" in names
    assert {name.split("/")[3] for name in names if "/checkpoints/" in name} == {"4"}
