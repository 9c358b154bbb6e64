import base64
import random

import msgspec
import pytest

from streamnb.mail.parsing import MAX_LINES, MAX_PARTS
from streamnb.mail.reading import MAX_BODY_CHARACTERS, MAX_TAGS, read_mail
from tests.mail.made_up import mail, with_attachment

MIXED = b"Content-Type: multipart/mixed; boundary=a\n\n"
CASH = base64.b64encode(b"cash prize")


def body(raw):
    return " ".join(read_mail(raw)["body"].split())


def test_the_parts_of_a_mail():
    parts = read_mail(mail("spam", headers="X-Mailer: Blaster 2\nReply-To: x@other.example\n"))
    assert (parts["subject"], parts["attachments"]) == ("note 0", [])
    assert {"from-domain:prizes.example", "name:someone", "reply-to:other-domain"} < set(parts["sender"])
    assert {"from:mx.prizes.example", "hops:1"} < set(parts["route"])
    assert "x-mailer:blaster" in parts["headers"]
    assert parts["links"] == ["host:www.prizes.example", "host:prizes.example", "host:example"]


@pytest.mark.parametrize(
    ("header", "subject"),
    [
        (b"=?gb2312?B?xOO6ww==?= there", "你好 there"),
        (b"=?utf-8?q?caf?=\n =?ISO-8859-1?Q?=E9_noir?=", "café noir"),
        ("café =?utf-8?q?noir?=".encode(), "café noir"),
        ("привет".encode("koi8-r") + b"\nContent-Type: text/plain; charset=koi8-r", "привет"),
        (b"=?no-such?q?caf=E9?=", "café"),
        (b"=?utf-8?b?a?=", "=?utf-8?b?a?="),
    ],
)
def test_encoded_headers(header, subject):
    assert read_mail(b"Subject: " + header + b"\n\nhi")["subject"] == subject


@pytest.mark.parametrize(
    "raw",
    [
        b"cash prize",
        b"Subject: a\ncash prize",
        b"Subject: a\rX: b\r\rcash prize",
        b"Content-Transfer-Encoding: Base64 \r\n\r\n" + CASH.rstrip(b"="),
        b"Content-Transfer-Encoding: base64\n\nY2E=\nc2ggcHJp!emU=\n-- \na list's footer",
        b"Subject: a\nstray line\nContent-Transfer-Encoding: base64\n\n" + CASH,
        b"Content-Transfer-Encoding: quoted-printable\n\nca=\nsh=20prize",
        b"Content-Type: text/plain; charset=utf-16\n\n" + "cash prize".encode("utf-16"),
        b"Content-Type: text/plain; charset=punycode\n\ncash prize",
        b"Content-Type: TEXT/HTML charset=x\n\n<p>cash<p>prize<p hidden>lunch",
        b"Content-Type: text/html; name=a.html\n\ncash prize",
        MIXED + b"cash prize",
        MIXED + b"lunch\n--a\n\ncash\n--a \nContent-Type: text/html\n\n<b>prize",
        MIXED + b"--b\nContent-Type: text/plain\n\ncash prize\n--b--\nlunch",
        MIXED
        + b"--a\nContent-Type: multipart/mixed; boundary=aa\n\n--aa\n\ncash\n--aa--\n--a\n\nprize\n--a--",
        MIXED + b"--a\nContent-Type: message/rfc822\n\nSubject: lunch\n\ncash prize\n--a--",
        MIXED.replace(b"mixed", b"alternative") + b"--a\n\nlunch\n--a\nContent-Type: text/html\n\ncash prize",
        b"Subject : a\nstray\nX-Spam-Flag: YES\nContent-Transfer-Encoding: 7bit\n\ncash prize",
        MIXED.replace(b"mixed", b"alternative")
        + b"--a\n\nlunch\n--a\nContent-Type: text/html; name=a.html\n\ncash prize",
        MIXED.replace(b"mixed", b"related") + b"--a\n\ncash prize\n--a\n\nlunch\n--a--",
        pytest.param(MIXED + b"--a\n\ncash" + b"\r\n" * MAX_LINES + b"--a\n\nprize", id="empty lines"),
        pytest.param(
            MIXED + b"--a\nContent-Type: a/b\n\n" + (b"A" * 76 + b"\n") * MAX_LINES + b"--a\n\ncash prize",
            id="after a large attachment",
        ),
        pytest.param(b"\n\ncash" + b" " * MAX_BODY_CHARACTERS + b"prize", id="spaces"),
    ],
)
def test_the_body_that_can_be_read(raw):
    assert body(raw) == "cash prize"


def test_disguised_links():
    links = '<a href="HTTP://bank.example@192.0.2.7:81/x">a</a><img src="//%63dn.example/a.png">'
    tokens = set(read_mail(f"Content-Type: text/html\n\n{links}".encode())["links"])
    assert {"host:192.0.2.0/24", "link:user-name", "link:port", "image:cdn.example"} < tokens
    assert "host:bank.example" not in tokens


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("secret words", {}),
        ("<p>secret", {"subtype": "html"}),
        (b"secret", {"maintype": "a", "subtype": "b"}),
    ],
)
def test_an_attachment_gives_only_its_name_and_type(content, options):
    parts = read_mail(with_attachment(content, filename="Façture.pdf.exe", **options))
    assert {"name:façture.pdf.exe", "extension:.exe", "extension:.pdf.exe"} < set(parts["attachments"])
    assert parts["body"] == "please see the papers" and "secret" not in str(parts)


@pytest.mark.parametrize(
    "header",
    [
        *(
            "X-Spam-Flag: YES",
            "x-spam-status: Yes,\n\tscore=9",
            "Status: RO",
            "X-Status: A",
            "X-Keywords: Junk",
        ),
        *("X-Bogosity: Spam", "X-Gmail-Labels: Spam", "X-Mozilla-Status: 0001", "X-Rspamd-Action: reject"),
        *("X-MS-Exchange-Organization-SCL: 9", "X-DSPAM-Result: Spam", "Delivered-To: trap@home.example"),
        *("X-Miltered: at mx", "X-KLMS-Rule-ID: 1", "X-Origin: Ann", "X-FileName: ann.pst", "Lines: 9"),
    ],
)
def test_other_filters_headers_are_left_out_unless_asked_for(header):
    marked = mail("spam", headers=f"{header}\n")
    assert read_mail(marked) == read_mail(mail("spam")) != read_mail(marked, filter_headers=True)


def test_so_are_a_subjects_tag_the_envelope_a_header_added_on_arrival_and_a_named_one():
    clean = read_mail(mail("spam"))
    assert read_mail(mail("spam").replace(b"Subject:", b"Subject: ***SPAM***")) == clean
    assert read_mail(b"From trap Tue Jan  1 10:00:00 2030\nX-Ours: bad\n" + mail("spam")) == clean
    assert read_mail(mail("spam", headers="X-Ours-1: bad\n"), ignored=["x-ours-*"]) == clean


def test_the_date_is_no_evidence():
    first, second = (
        read_mail(mail("ham", headers=f"Date: {date}\n"))
        for date in ("Tue, 1 Jan 2030 10:00:00 +0000", "Fri, 12 Aug 2033 11:22:33 +0000")
    )
    assert first == second


def test_nesting_and_parts_are_bounded():
    nested = b"".join(b"Content-Type: multipart/mixed; boundary=%d.\n\n--%d.\n" % (n, n) for n in range(3000))
    parts = read_mail(b"Subject: deep\n" + nested + b"\ncash")
    assert parts["subject"] == "deep" and "defect:too-deep" in parts["structure"]
    parts = read_mail(MIXED + b"--a\n\ncash\n" * 5000)
    assert parts["body"].count("cash") == MAX_PARTS and "defect:too-many-parts" in parts["structure"]
    parts = read_mail(MIXED + b"--a\n\n" + b"a\r" * MAX_LINES + b"http://late.example")
    assert not parts["links"] and "defect:too-many-lines" in parts["structure"]
    parts = read_mail(b"Content-Type: text/html\n\ncash" + b"<!>" * MAX_TAGS + b"<p>late")
    assert parts["body"] == "cash" and "defect:too-many-tags" in parts["structure"]


def test_no_damage_makes_a_mail_fail_or_its_parts_unfit_to_store():
    draw = random.Random(0)
    page = "<style>@media all{p{color:rgb(1 2 3)}}</style><p style='color:red'>a</p>"
    wholes = [
        with_attachment(page, subtype="html", disposition="inline", cte=cte) for cte in ("7bit", "base64")
    ]
    pieces = [
        b"\xff",
        b"\0",
        b"\n",
        b"\r",
        b";",
        b'"',
        b"=?",
        b"=?utf-16?q?=00=D8?=",
        b"*=",
        b"*0*=x''%ff",
        b"<",
    ]
    pieces += [
        b"\nTo: \xe9@\xe9",
        b"\nContent-Type: a/b; name*=utf-7''+2AA-",
        b"\nReceived: \xff\n",
        b"; a*=b; a*0=c",
    ]
    for _ in range(1500):
        raw = bytearray(mail("spam").partition(b"\n\n")[0] + b"\n" + draw.choice(wholes))
        for _ in range(6):
            place = draw.randrange(len(raw))
            raw[place : place + draw.randrange(3)] = draw.choice(pieces)
        parts = read_mail(bytes(raw))
        assert msgspec.msgpack.decode(msgspec.msgpack.encode(parts)) == parts
