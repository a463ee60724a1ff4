"""Turns the C++ samples of Markdown pages into tests. Usage: samples.py OUTPUT PAGE...

The samples under one `##` heading run in order, in one scope. A sample with a `main` is a whole program.
`std::cout << x << '\\n';  // text` must print that text, and a statement that ends in `// throws` must.
A sample that starts with `// folder/file` quotes that file, and is left to pages.py.
"""

import re
import sys
from pathlib import Path

PRELUDE = ["#include <iostream>", "#include <xgrad/xgrad.hpp>", '#include "support.hpp"']


def checked(sample):
    sample = re.sub(
        r"std::cout << (.*) << '\\n';  // (.*)",
        r'{ std::ostringstream printed; printed << \1; CHECK(printed.str() == R"~(\2)~"); }',
        sample,
    )
    return re.sub(r"^( *)(.*);  // throws.*", r"\1CHECK_THROWS_AS(\2, xg::Error);", sample, flags=re.M)


def tests_of(page):
    text = page.read_text()
    for section in re.finditer(r"^##? (.*?)\n.*?(?=^## |\Z)", text, flags=re.M | re.S):
        body = ""
        for sample in re.finditer(r"^```cpp\n(?!// \w+/\S+\n)(.*?)^```", section[0], flags=re.M | re.S):
            line = text.count("\n", 0, section.start() + sample.start(1)) + 1
            yield from re.findall(r"^#include .*", sample[1], flags=re.M)
            code = f'#line {line} "{page}"\n' + checked(re.sub(r"^#include .*", "", sample[1], flags=re.M))
            if "int main()" in code:
                name = re.sub(r"\W", "_", f"{page.stem}_{line}")
                yield f"namespace {name} {{\n{code.replace('int main()', 'void run()')}}}"
                code = f"{name}::run();\n"
            body += code
        if body:
            yield f'TEST_CASE("{page.name}: {section[1]}") {{\n{body}}}'


output, *pages = map(Path, sys.argv[1:])
# Each header is included once.
blocks = dict.fromkeys([*PRELUDE, *(test for page in pages for test in tests_of(page))])
output.write_text("\n".join(blocks) + "\n")
