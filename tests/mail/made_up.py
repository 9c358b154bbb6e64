"""Made-up mail."""

from email.message import EmailMessage

WORDS = {"spam": "claim your cash prize now", "ham": "see you at lunch tomorrow with mum"}
HOSTS = {"spam": "prizes.example", "ham": "family.example"}


def mail(kind, number=0, headers=""):
    host = HOSTS[kind]
    return (
        f"Received: from mx.{host} by mail.home.example with ESMTP; Tue, 1 Jan 2030 10:00:00 +0000\n"
        f"From: Someone <someone{number}@{host}>\nSubject: note {number}\n{headers}\n"
        f"{WORDS[kind]} at https://www.{host}/{number}\n"
    ).encode()


def mbox(mails):
    envelope = b"From someone@home.example Tue Jan  1 10:00:00 2030\n"
    return b"".join(envelope + each.replace(b"\nFrom ", b"\n>From ") + b"\n" for each in mails)


def with_attachment(content, **options):
    message = EmailMessage()
    message["From"], message["Subject"] = "a@b.example", "papers"
    message.set_content("please see the papers")
    message.add_attachment(content, **options)
    return message.as_bytes()


def write_archive(folder, count=30):
    (folder / "spam").mkdir(parents=True)
    for number in range(count):
        (folder / "spam" / f"{number}.eml").write_bytes(mail("spam", number))
    (folder / "ham.mbox").write_bytes(mbox(mail("ham", number) for number in range(count)))
    return folder
