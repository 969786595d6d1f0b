"""A decision as plain text."""

from agentrepl.policy.decision import Decision


def explain(decision: Decision) -> str:
    """The first word is the verdict. Nothing in the text can act on a terminal."""
    lines = [f"{decision.verdict} (risk: {decision.risk.name.lower()}): {decision.reason}"]
    for finding in decision.findings:
        rule = f" [{finding.rule}]" if finding.rule and finding.rule not in finding.note else ""
        lines.append(f"  {finding.verdict:<9} {finding.subject}: {finding.note}{rule}")
    if decision.is_sandboxed:
        lines.append("It runs inside the sandbox.")
    if decision.proposals:
        lines.append(f"To allow it: {', '.join(decision.proposals)}")
    return "\n".join(_visible(line) for line in lines)


def _visible(line: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
