"""The tokeniser, and the options of a text field."""

import random
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb.model.features.bags import MISSING
from streamnb.model.features.normalise import normalise, pack_texts, split_words
from tests.model import reference
from tests.model.reference import lidstone, ngrams
from tests.model.rig import Rig, assert_close, of

WORDS = {"type": "text", "models": ["multinomial"]}


def digest(text, field="text"):
    return Rig({"x": field}).learn(of("x", [(text, "a")])).digest


def assert_packed_as_normalised(texts):
    codes, lengths = pack_texts(texts)
    wanted = [text and normalise(text) for text in texts]
    assert lengths.tolist() == [MISSING if text is None else len(text) for text in wanted]
    lowered = [code + 32 if 65 <= code <= 90 else code for code in codes.tolist()]
    assert lowered == list(map(ord, "".join(filter(None, wanted))))


def digest_of_tokens(tokens):
    return digest(tokens, {"type": "tokens", "models": ["multinomial"]})


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("WIN Cash", "win cash"),
        ("Straße STRASSE ΟΔΟΣ οδος ПРИВЕТ", "strasse strasse οδοσ οδοσ привет"),
        ("ｆｒｅｅ ﬁne 𝐟𝐫𝐞𝐞 ｶﾞ x²", "free fine free ガ x2"),
        ("café cafe\u0301 naïve Việt", "café café naïve việt"),
        ("हिन्दी भाषा में", "हिन्दी भाषा में"),
        ("مَرْحَبًا بكم", "مرحبا بكم"),
        ("안녕하세요 세계", "안녕하세요 세계"),
        ("很好吃iPhone15很好", "很 好 吃 iphone15 很 好"),
        ("東京でラーメン", "東 京 で ラ ー メ ン"),
        ("กินข้าว", "กิ น ข้ า ว"),
        ("win🎉🎉now ❤\ufe0f", "win 🎉 🎉 now ❤"),
        ("fr\u200bee ca\u00adsh \ufeffwi\u200dn\u2060", "free cash win"),
        ("a\tb\r\nc\u00a0d\u3000e\x00f", "a b c d e f"),
        ("£1.50, don't!!", "£ 1 . 50 , don ' t ! !"),
        (" \u200b\n", ""),
    ],
)
def test_the_world_s_text(text, tokens):
    assert split_words(text) == tokens.split()
    assert digest(text, WORDS) == digest_of_tokens(tokens.split())


@given(st.text())
def test_the_words_that_are_shown_are_those_that_are_counted(text):
    assert digest(text, WORDS) == digest_of_tokens(split_words(text))


@given(
    st.lists(
        st.none() | st.text(st.characters() | st.sampled_from("aEİßǰ’…\0\u0301\u0323\u0345\u200bｶﾞㄱㅏ\ud800"))
    )
)
def test_texts_are_normalised_together_as_they_are_alone(texts):
    assert_packed_as_normalised(texts)


def test_every_character_is_normalised_together_with_those_that_it_combines_with():
    characters = [each for each in map(chr, range(0x20000)) if unicodedata.category(each) not in ("Cn", "Lo")]
    characters += [each for each in map(chr, range(0x20000)) if unicodedata.decomposition(each)]
    texts = [*characters, *(unicodedata.normalize("NFD", each) for each in [*characters, "가", "각"])]
    texts += [first + chr(vowel) for first in "ㄱ가" for vowel in range(0x3131, 0x318F)]
    assert_packed_as_normalised(texts)


def test_every_text_sensor_sees_through_case_width_and_hidden_characters():
    assert digest("Ｗin  CA\u200bSH\tnow ") == digest("win cash now") != digest("cash win now")


def test_a_text_without_spaces_is_learned_by_its_parts():
    pairs = [("非常好吃", "good"), ("味道很好", "good"), ("太难吃了", "bad"), ("送餐太慢", "bad")] * 5
    rig = Rig({"x": "text"}, fusion="tempered").learn(of("x", pairs))
    assert rig.answer(x="很好吃")["good"] > 0.5 > rig.answer(x="太慢了")["good"]


@pytest.mark.parametrize(
    ("sensor", "grams"),
    [
        ("x.pairs", lambda text: ngrams(text.split(), 2)),
        ("x.triples", lambda text: ngrams(text.split(), 3)),
        ("x.characters", lambda text: ngrams(f" {text} ", 3)),
    ],
)
def test_ngrams_are_counted_as_a_set(sensor, grams):
    draw = random.Random(0)
    words = ["no", "not", "so", "good", "été", "x"]
    pairs = [(" ".join(draw.choices(words, k=draw.randint(1, 9))), draw.choice("ab")) for _ in range(80)]
    rig = Rig({"x": WORDS | {"word_ngrams": 3, "character_ngrams": 3}}).learn(of("x", pairs))
    bags = [(grams(text), label) for text, label in pairs]
    for text in [text for text, _ in pairs if text.count(" ") > 1][:20]:
        assert_close(rig.opinions(x=text)[sensor], reference.multinomial(bags, grams(text), lidstone(1)))


def test_character_ngrams_stop_early_in_a_long_text_and_words_do_not():
    rig = Rig({"x": WORDS | {"character_ngrams": 4}}).learn(of("x", [("prize", "a"), ("hello", "b")]))
    assert list(rig.opinions(x="z " * 900 + "prize")) == ["x.multinomial", "x.characters"]
    assert list(rig.opinions(x="z " * 1000 + "prize")) == ["x.multinomial"]


@pytest.mark.parametrize(
    ("options", "text", "tokens"),
    [
        ({"stop_words": "english"}, "THE food is not what it was", "food not"),
        ({"stop_words": ["Der", "ÜBER"]}, "der Zug über the", "zug the"),
        ({"stemming": "english"}, "Running runs 100s generously", "run run 100s generous"),
        ({"stemming": "german"}, "Häuser Haus", "haus haus"),
        ({"stemming": "english", "stop_words": "english"}, "having the prizes", "prize"),
        (
            {"strip_html": True},
            "<P class='x'>fr<b>e</b><!-- no -->e</P><p>caf&eacute;&nbsp;&#65;",
            "free café a",
        ),
        ({"strip_html": True}, "<style>p {}</style>a<br>b<SCRIPT>if (1<2) x</script >c", "a bc"),
        ({"strip_html": True}, "1 < 2 &lt;b&gt; <a href='cut", "1 < 2 < b >"),
        ({"strip_html": True, "stemming": "english"}, "<i>cats</i>", "cat"),
        ({}, "<i>the cats</i>", "< i > the cats < / i >"),
    ],
)
def test_options_decide_which_words_are_counted(options, text, tokens):
    assert digest(text, WORDS | options) == digest_of_tokens(tokens.split())


def test_tfidf_weighs_words_when_scoring_and_leaves_the_counts():
    pairs = [("the prize the", "a"), ("the bus", "b"), ("the the train", "b"), ("a prize", "a")]
    rig = Rig({"x": WORDS | {"tfidf": True}}).learn(of("x", pairs))
    bags = [(text.split(), label) for text, label in pairs]
    wanted = reference.multinomial(bags, ["the", "the", "prize", "bus"], lidstone(1), tfidf=True)
    assert_close(rig.answer(x="the the prize bus"), wanted)
    assert rig.digest == Rig({"x": WORDS}).learn(of("x", pairs)).digest


def test_a_stem_is_explained_as_the_word_that_was_written():
    rig = Rig({"x": WORDS | {"stemming": "english"}}).learn(of("x", [("prize", "spam"), ("train", "ham")]))
    (words,) = rig.score([{"x": "Prizes prizes trains unknown"}], tokens=True).tokens
    shown = [(word["token"], word["favours"], word["weight"] > 0) for word in words]
    assert shown == [("prizes", "spam", True), ("trains", "ham", False)]
