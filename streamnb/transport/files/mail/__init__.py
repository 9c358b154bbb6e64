"""Mail as a source of events: a single message, an mbox, a Maildir, and folders of those."""
