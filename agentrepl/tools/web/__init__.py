"""Holds web_fetch. A URL comes in, and its text, image or PDF goes out.

Start with `fetch`, which follows redirects and makes the result. `download` makes one request, and
`text` decodes its answer and runs `html`, which turns a page into markdown, as a process. The
libraries for those are slow to load, so none is imported before its first use.

Every new host and every private address is put to the policy before it is reached. A name is looked
up once, so a direct connection goes to the address that was judged. No cookies or credentials are
sent, and time and size are bounded.
"""
