"""The tokenizer, the prompt cleaning and the text encoder against transformers, on published models."""

import html.entities
import json
import os
import random
import shutil
import subprocess
import unicodedata
from pathlib import Path

import ftfy
import pytest
import torch
import transformers
from diffusers.pipelines.wan.pipeline_wan import prompt_clean
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures" / "text"

TEXT = """
a the cat Panda surfing slow-motion close-up cinematic 4K 1920x1080 3.14 don't U.S.A. (blurry) "neon" $5 50%
café naïve Straße Übergrößen mañana țară Łódź İstanbul Việt Привет ελληνικά שלום مرحبا हिन्दी ภาษาไทย
色调艳丽\uff0c过曝\uff0c静态 猫が歩く。 ｶﾞｷﾞ 한국어 \uff26\uff55\uff4c\uff4c ﬁnal ™ ½ ㎞ x² … “so” it\u2019s —
🐈 👍🏽 👩\u200d👩\u200d👧 🇫🇷 ❤\ufe0f 1\ufe0f\u20e3 </s> <pad> <unk>
<extra_id_0> <extra_id_3> <extra_id_1> <extra_id_100>
"""
WORDS = TEXT.split()
SPACES = ["", "  ", "   ", "\r\n", *"\t\n\x0b\x0c\x1f\x85\xa0\u2003\u200b\u2028\u202f\u2581\u3000\ufeff"]
MARKUP = "& # ; x amp; &amp; &lt &#39; &#x201C &#150; &#0; &EACUTE; &not 65 < \x1b[ 1;31 m \x92 \x01"
ESCAPES = MARKUP.split()
# Unicode 3.2 is older than every library's tables, so all of them know these characters.
CHARACTERS = [c for c in map(chr, range(1, 0x20000)) if unicodedata.ucd_3_2_0.category(c) not in ("Cn", "Cs", "Co")]


def varied_lines(count, words):
    draw = random.Random(0)
    makers = [
        lambda: draw.choice(words),
        lambda: unicodedata.normalize("NFD", draw.choice(words)),
        lambda: "".join(draw.choices(CHARACTERS[: draw.choice([126, 1000, 9000, None])], k=draw.randint(1, 6))),
        lambda: draw.choice("aeo.!-0*") * draw.randint(2, 14),  # many cuts with equal scores
    ]

    def word():
        return draw.choices(makers, [6, 1, 2, 1])[0]() + (" " if draw.random() < 0.7 else draw.choice(SPACES))

    lines = (draw.choice(["", "", *SPACES[:4]]) + "".join(word() for _ in range(i % 17)) for i in range(count))
    every_character = ("".join(CHARACTERS[i : i + 50]) for i in range(0, len(CHARACTERS), 50))
    return [*(line[: draw.choice([None, -1])] for line in lines), *every_character]


def download(name, *files):
    try:
        return Path(snapshot_download(name, allow_patterns=list(files)))
    except OSError as error:
        pytest.skip(f"{name} could not be downloaded: {error}")


@pytest.fixture(scope="module")
def driver():
    build = Path(os.environ["REEL"]).resolve().parent
    subprocess.run(["cmake", "--build", build, "--target", "text_driver"], check=True)

    def run(lines, *arguments):
        texts = "".join(f"{line}\0" for line in lines).encode()
        command = [build / "tests" / "text_driver", *arguments]
        output = subprocess.run(command, input=texts, stdout=subprocess.PIPE, check=True).stdout
        return [json.loads(row) for row in output.splitlines()]

    return run


def assert_same(lines, ours, theirs):
    wrong = sorted((row for row in zip(lines, ours, theirs, strict=True) if row[1] != row[2]), key=lambda r: len(r[0]))
    assert not wrong, f"{len(wrong)} of {len(lines)} lines differ; the shortest: {wrong[:3]!a}"


def assert_same_ids(driver, folder):
    kind = transformers.T5TokenizerFast if (folder / "tokenizer.json").exists() else transformers.T5Tokenizer
    lines = varied_lines(4000, WORDS)
    assert_same(lines, driver(lines, folder), kind.from_pretrained(folder)(lines).input_ids)


@pytest.mark.filterwarnings("ignore:This sequence already has")
@pytest.mark.parametrize("file", ["tokenizer.json", "spiece.model"])
@pytest.mark.parametrize(
    ("name", "beside"), [("google-t5/t5-small", []), ("google/flan-t5-small", ["tokenizer_config.json"])]
)
def test_ids_of_a_published_tokenizer(driver, tmp_path, name, beside, file):
    source = download(name, file, *beside)
    for wanted in (file, *beside):
        shutil.copy(source / wanted, tmp_path)
    assert_same_ids(driver, tmp_path)


@pytest.mark.filterwarnings("ignore:This sequence already has")
@pytest.mark.parametrize("folder", ["umt5/tokenizer", "t5/tokenizer", "bytes", "words", "not_legacy"])
def test_ids_of_the_other_kinds_of_tokenizer(driver, folder):
    assert_same_ids(driver, FIXTURES / folder)


def test_cleaning_is_ftfys_without_its_repair_of_encodings(driver, monkeypatch):
    monkeypatch.setattr(ftfy, "fix_encoding", lambda text: text)
    names = [f"{start}&{name}x" for n in html.entities.html5 for name in (n, n.upper()) for start in ("", "<")]
    numbers = [f"&#{n}; &#x{n:x}" for n in (*range(300), 0xD800, 0xFDD0, 0xFFFE, 0x1FFFF, 0x10FFFF, 0x110000)]
    draw = random.Random(0)
    escapes = ["".join(draw.choices(ESCAPES, k=8)) for _ in range(2000)]
    lines = varied_lines(4000, WORDS + ESCAPES) + names + numbers + escapes
    assert_same(lines, driver(lines), map(prompt_clean, lines))


@pytest.mark.parametrize("prompt", ["", "A “red” panda &amp; a café, at dawn 🐈", "Waves break on black rocks. " * 90])
def test_states_of_published_weights(tmp_path, prompt):
    source = download("google/flan-t5-small", "*.json", "model.safetensors")
    (tmp_path / "transformer").mkdir()
    config = {"_class_name": "WanTransformer3DModel", "text_dim": 512}
    (tmp_path / "transformer" / "config.json").write_text(json.dumps(config))
    out = tmp_path / "out.safetensors"
    keys = {"model": tmp_path, "text_encoder_id": source, "tokenizer_id": source, "prompt": prompt, "out": out}
    subprocess.run([os.environ["REEL"], "encode", *(f"{key}={value}" for key, value in keys.items())], check=True)
    ours = load_file(out)

    tokenizer = transformers.T5TokenizerFast.from_pretrained(source)
    tokens = tokenizer(prompt_clean(prompt), padding="max_length", max_length=512, truncation=True, return_tensors="pt")
    with torch.no_grad():
        states = transformers.T5EncoderModel.from_pretrained(source)(**tokens).last_hidden_state
    states *= tokens.attention_mask[..., None]
    assert torch.equal(ours["input_ids"], tokens.input_ids)
    assert torch.equal(ours["encoder_attention_mask"], tokens.attention_mask)
    error = (ours["encoder_hidden_states"] - states).norm() / states.norm()
    print(f"relative error {error:.2g}")
    assert error < 1e-4
