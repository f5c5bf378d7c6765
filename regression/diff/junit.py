"""Renders a comparison as JUnit XML, which holds a failure or an error exactly when the exit code is not 0."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from canaryloop.regression.diff import outline
from canaryloop.regression.diff.models import UNKNOWN_BLOCKS, CaseChange, Change, Diff
from canaryloop.regression.diff.texts import excerpt, visible

_LONGEST = 4000


def as_junit(diff: Diff) -> str:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name="canaryloop regression")
    # A verdict can rest on the set as a whole, and on no single case.
    whole = SubElement(suite, "testcase", classname="canaryloop", name="verdict")
    if diff.verdict != "pass":
        SubElement(whole, "failure" if diff.verdict == "fail" else "error", message=" ".join(diff.reasons))
    SubElement(whole, "system-out").text = visible("\n".join([*outline.paired_sentences(diff), *diff.warnings]))
    suite.extend(_test(change, case) for change, cases in diff.cases.items() for case in cases)
    for name, path in (("tests", ""), ("failures", "/failure"), ("errors", "/error"), ("skipped", "/skipped")):
        for element in (root, suite):
            element.set(name, str(len(suite.findall(f"testcase{path}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _test(change: Change, case: CaseChange) -> Element:
    test = Element("testcase", classname=excerpt(case.scenario or "cases", 200), name=visible(case.case_id))
    if case.blocks:
        kind = "error" if case.blocks in UNKNOWN_BLOCKS else "failure"
        fault = SubElement(test, kind, type=case.blocks, message=f"It {outline.BLOCKS[case.blocks]}.")
        # Jenkins and GitLab attach the file that such a mark names.
        fault.text = "\n".join(outline.case_lines(case, _LONGEST)).replace("[[ATTACHMENT|", "[ [ATTACHMENT|")
    elif not case.new or case.new.result != "passed" or change == "wavering":
        SubElement(test, "skipped", message=f"{outline.TITLES[change]}: {outline.movement(case)}")
    return test
