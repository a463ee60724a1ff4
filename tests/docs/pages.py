"""Checks that no sample in the manual goes untested, and that its links lead somewhere."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = {page: page.read_text() for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def samples(text):
    return re.findall(r"^```(\w*)\n(.*?)^```", text, flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


class Pages(unittest.TestCase):
    def test_each_sample_is_compiled_or_quotes_a_file(self):
        build_files = "".join(file.read_text() for file in ROOT.glob("tests/**/meson.build"))
        for page, text in PAGES.items():
            for language, code in samples(text):
                with self.subTest(page=page.name, code=code[:60]):
                    if quoted := re.match(r"(?://|#) (\w+/\S+)\n", code):
                        source = " ".join((ROOT / quoted[1]).read_text().split())
                        self.assertTrue(" ".join(code[quoted.end() :].split()) in source, "it has changed")
                    elif language not in ("sh", "text"):
                        self.assertEqual(language, "cpp", "start it with a comment that names a tested file")
                        self.assertTrue(f"/{page.name}'" in build_files, "list it in tests/docs/meson.build")

    def test_links(self):
        for page, text in PAGES.items():
            prose = re.sub(r"```.*?```|`[^`]*`", "", text, flags=re.S)
            for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
                with self.subTest(page=page.name, link=f"{path}#{anchor}"):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(target))


unittest.main()
