import pytest

from streamnb.markup import read_page
from streamnb.markup.pieces import MAX_PIECE_TAGS
from streamnb.model.features.normalise import HIDDEN_TEXT_WORD, strip_html
from tests.engine.harness import Harness
from tests.mail.made_up import WORDS


@pytest.mark.parametrize(
    "hidden",
    [
        '<div style="display:none">lunch</div>',
        '<div style="DISPLAY : None !important; display: block"><p style="display:block">lunch</p></div>',
        '<div style="display:/* a */none">lunch</div>',
        '<div style="display&#58;none">lunch</div>',
        "<div hidden><div>lunch</div>lunch</div>",
        '<p style="visibility:hidden"><b>lunch</b></p>',
        '<p style="visibility:collapse">lunch</p>',
        *(f'<p style="font-size:{size}">lunch</p>' for size in ("0", "0px", "0.0em", "0%", "1px", ".5pt")),
        '<p style="font-size:0"><b style="font-size:2em">lunch</b></p>',
        '<p style="font: bold 0/0 serif">lunch</p>',
        '<p style="opacity:0">lunch</p>',
        '<p style="max-height:0;overflow:hidden">lunch</p>',
        '<p style="position:absolute;left:-9999px">lunch</p>',
        '<p style="color:transparent">lunch</p>',
        '<font color="#FFFFFF">lunch</font>',
        '<table bgcolor=black><tr><td style="color:#000">lunch</table>',
        '<style>p.a, .b { display: none }</style><p class="x a">lunch</p><i class=b>lunch</i>',
        "<p id=a>lunch</p><style>#a { font-size: 0 } p { font-size: 9pt }</style>",
        "<style>div > p[title] { display: none }</style><div><p title=x>lunch</p></div>",
        "<style><!-- .a { display: none } --></style><p class=a>lunch</p>",
        "<p>lunch</p><style>h1 + p:not(.b) { display: none }</style>",
        *(
            f"<style>@{rule} {{ i {{ top: 0 }} p {{ display: none }} }}</style><p>lunch</p>"
            for rule in ("media screen", "media all and (min-width: 1px)", "supports (top: 0)")
        ),
        *(
            f'<p style="{style}">lunch</p>'
            for style in (
                r"displa\79:n\6f ne",
                "display:none;display:nonsense",
                "font-size:calc(0px)",
                "height:0;overflow-y:hidden",
                "position:absolute;clip:rect(0,0,0,0)",
                "position:absolute;right:9999px",
                "clip-path:inset(100%)",
                "transform:scale(0)",
                "content-visibility:hidden",
                "color:#fefefd",
                "color:snow",
                "color:white;text-shadow:0 0 #fff",
                "font-size:0;font-size:nonsense",
                "font-size:0;font-size:-1px",
                "opacity:0;opacity:x",
                "height:0;overflow:auto;padding:0 0",
                "margin:0 0 0 -9999px",
                "font-family:'/*';display:none",
                "background:url(a/*/b);display:none",
                "color:#0000",
                "color:hsl(0,100%,50%);background:red none",
            )
        ),
        pytest.param("<div hidden>" + "<b>lunch</b>" * MAX_PIECE_TAGS + "</div>", id="long"),
        pytest.param("<style>p{opacity:0}</style>" + "<br>" * MAX_PIECE_TAGS + "<p>lunch</p>", id="far"),
        "<body link=white><a href=a>lunch</a>",
        "<style>a:link { color: white }</style><a href=a>lunch</a>",
        "<table bgcolor=000><td>lunch</table>",
        "<dialog>lunch</dialog>",
        "<video>lunch</video>",
    ],
)
def test_hidden_text_is_left_out_and_noted(hidden):
    assert strip_html(f"<h1>prize</h1>{hidden} now").split() == ["prize", "now", HIDDEN_TEXT_WORD]


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ('<div style="font-size:0"> <p style="font-size:14px">cash prize</p> </div>', "cash prize"),
        ('<p style="visibility:hidden"><b style="visibility:visible">cash</b></p>', "cash"),
        ('<p hidden style="display:block">cash</p>', "cash"),
        ('<p style="display:none;display:block" aria-hidden=true title=hidden>cash</p>', "cash"),
        ('<p style="font-size:0.9em;opacity:0.5;height:0">cash</p>', "cash"),
        ('<p style="left:-9999px;color:#ccc;transform:scale(0.9)">cash</p>', "cash"),
        ('<p style="color:lab(9 9 9);background:lab(99 0 0)">cash</p>', "cash"),
        ("<table background=a.png><td><font color=white>cash", "cash"),
        *(
            (f'<p style="{style}">cash</p>', "cash")
            for style in (
                "width:10%;overflow:hidden",
                "height:0;min-height:100px;overflow:hidden",
                "height:0;padding-bottom:50%;overflow:hidden",
                "margin:0 -9999px 0 0",
                "color:black;background:rgba(0,0,0,0.1)",
                "color:white;background-image:url(a.png);background-color:white",
                "color:white;text-shadow:0 0 2px #000",
                "color:transparent;background:linear-gradient(red,blue);-webkit-background-clip:text",
                "display:none;display:-webkit-box",
                "font-size:0;font-size:1.2EM",
            )
        ),
        *(
            (f"<table bgcolor='{dark}'><td><font color=white>cash", "cash")
            for dark in ("000", "#00008", "#0000OO")
        ),
        ("<table><thead bgcolor=navy><td><font color=white>cash", "cash"),
        ("<font color=transparent>cash", "cash"),
        ("<body bgcolor=black text=#FFFFF>cash", "cash"),
        ("<body bgcolor=#0000ee link=white><a href=a>cash</a>", "cash"),
        ('<p style="color:white"><b style="color:windowtext">cash</b></p>', "cash"),
        ('<p style="color:white;font-size:0"><button>cash</button></p>', "cash"),
        ('<p style="font-size:0"><b style="font:small serif">cash</b></p>', "cash"),
        ("<style>a{color:white} a:link{color:blue}</style><a href=a>cash</a>", "cash"),
        ("<style>a:is(b, p, i){display:none}</style><p>cash", "cash"),
        ("<style>@supports not (top:0){p{display:none}}</style><p>cash", "cash"),
        ("<style media=print>p{display:none}</style><p>cash", "cash"),
        ("<style>@media (max-width:600px){p{display:none}}</style><p>cash", "cash"),
        ("<style>p{display:none}@media screen{p{display:block}}</style><p>cash", "cash"),
        ("<body bgcolor=navy><font color=white>cash</font>", "cash"),
        ('<p style="color:white;background:url(a.png)">cash</p>', "cash"),
        ("<style>.a{display:none} @media print{p{display:none}} [[{display:none}</style><p>cash", "cash"),
        ("<title>lunch</title><template>lunch</template>c<x>a</x><a href=b>s</a><!-- lunch -->h", "cash"),
        ('<p title="a > lunch">cash</p><img hidden>prize', "cash prize"),
        ("hi <friend claim your prize", "hi <friend claim your prize"),
        ("<p>hi <friend claim your prize</p>now", "hi <friend claim your prize now"),
        ("hi </friend claim <? your <! prize", "hi </friend claim <? your <! prize"),
        ("hi <!-- claim <b>your</b> prize", "hi claim your prize"),
        ('hi <a href="x>claim</a> your prize', "hi claim your prize"),
        ("hi <a href='x claim your prize", "hi claim your prize"),
        pytest.param("<p>" + "<b>a </b>" * MAX_PIECE_TAGS, " ".join("a" * MAX_PIECE_TAGS), id="long"),
        pytest.param("<div>" * 5000 + "cash", "cash", id="deep"),
    ],
)
def test_what_a_person_would_see_is_kept(html, text):
    page = read_page(html)
    assert (" ".join(page.text.split()), page.has_hidden_text) == (text, False)


def test_hidden_words_do_not_decide_the_class_and_hiding_is_evidence():
    harness = Harness({"fields": {"text": {"type": "text", "strip_html": True}}})
    for number in range(20):
        harness.send({"text": f"{WORDS['spam']}<p hidden>a{number}</p>", "label": "spam"})
        harness.send({"text": WORDS["ham"], "label": "ham"})
    padded = f'<p>cash prize</p><div style="display:none">{WORDS["ham"] * 5}</div>'
    harness.send({"text": padded}, {"text": "<p>hello</p><p hidden>there</p>"}, {"text": "<p>hello</p>"})
    padded, hiding, plain = (each["probabilities"]["spam"] for each in harness.predictions[-3:])
    assert padded > 0.9 and hiding > plain + 0.1
