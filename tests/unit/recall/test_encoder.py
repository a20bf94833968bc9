from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from moonkeep.recall.model import manifest
from moonkeep.recall.model.encoder import Encoder
from moonkeep.recall.model.token_table import TokenTable
from moonkeep.recall.vectors import VectorTable, quantize_vector
from tests.bench.recall_sets import load_prompts, load_texts
from tests.support.encoder import download_source_files, get_model_directory


@pytest.fixture(scope="module")
def encoder():
    with closing(
        Encoder(get_model_directory(), manifest.load_verified_manifest(get_model_directory()))
    ) as encoder:
        yield encoder


def test_cosines_match_model_card_example(encoder):
    """The texts and figures are IBM's, from the card of the model (Apache-2.0)."""
    queries = [
        "What is the tallest mountain in Japan?",
        "Wer hat das Lied Achy Breaky Heart geschrieben?",
        "ドイツの首都はどこですか？",
    ]
    passages = [
        "富士山は、静岡県と山梨県にまたがる活火山で、標高3776.12 mで日本最高峰の独立峰である。",
        "Achy Breaky Heart is a country song written by Don Von Tress. Originally titled Don't Tell My Heart "
        "and performed by The Marcy Brothers in 1991.",
        "Berlin ist die Hauptstadt und ein Land der Bundesrepublik Deutschland. Die Stadt ist mit rund "
        "3,7 Millionen Einwohnern die bevölkerungsreichste Kommune Deutschlands.",
    ]
    expected_cosines = [[0.8869, 0.6658, 0.7213], [0.6792, 0.9577, 0.6420], [0.7534, 0.6771, 0.9112]]
    cosines = (
        np.array([*map(encoder.encode_text, queries)]) @ np.array([*map(encoder.encode_text, passages)]).T
    )
    assert cosines == pytest.approx(np.array(expected_cosines), abs=0.015)


def test_token_ids_match_reference_tokenizer():
    reference_tokenizer = Tokenizer.from_file(
        str(download_source_files() / manifest.TOKENIZER.name)
    ).compile()
    pattern = manifest.load_verified_manifest(get_model_directory()).word_pattern
    with closing(TokenTable(get_model_directory() / manifest.TOKEN_TABLE, pattern)) as table:
        # Covers every byte of the byte table, and the characters that regex engines class differently.
        characters = [f"a{chr(code)}  {chr(code)}b" for code in (*range(0x3100), 0xFEFF, 0x1F319, 0x10FFFF)]
        for text in (
            *load_prompts(),
            *load_texts(["tuning"]),
            "naïve Привет 안녕 IT'S \t\r\n  x",
            *characters,
        ):
            assert table.tokenize_text(text) == reference_tokenizer.encode(text, add_special_tokens=False).ids


@settings(max_examples=25)
@given(text=st.text(st.characters()), repeat_count=st.sampled_from([1, 500]))
def test_encoder_returns_unit_vector_for_any_text(encoder, text, repeat_count):
    assert np.linalg.norm(encoder.encode_text(text * repeat_count)) == pytest.approx(1, abs=1e-4)


def test_quantized_dot_products_match_exact_values_after_appends(encoder):
    exact_vectors = np.random.default_rng(0).normal(size=(700, manifest.DIMENSIONS))
    exact_vectors /= np.linalg.norm(exact_vectors, axis=1, keepdims=True)
    vectors = VectorTable(0)
    for row, vector in enumerate(exact_vectors):
        record = quantize_vector(row, vector)
        vectors.append_row()
        vectors.set_rows(np.array([row]), record["codes"], record["scale"])
    rows = np.arange(0, 700, 3)
    assert vectors.compute_dot_products(rows, exact_vectors[699], encoder.scan_blocks) == pytest.approx(
        exact_vectors[rows] @ exact_vectors[699], abs=0.005
    )
