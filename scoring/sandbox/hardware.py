import platform
from functools import cache
from pathlib import Path


@cache
def processor() -> str:
    """With its numbers, as virtual machines give several generations one name."""
    facts: dict[str, str] = {}
    if (listing := Path("/proc/cpuinfo")).exists():
        for line in listing.read_text().splitlines():
            key, _, value = line.partition(":")
            facts.setdefault(key.strip(), " ".join(value.split()))
    name = facts.get("model name") or platform.processor() or platform.machine()
    keys = ("cpu family", "model", "CPU implementer", "CPU part")
    numbers = ", ".join(f"{key.split()[-1]} {facts[key]}" for key in keys if key in facts)
    return f"{name} ({numbers})" if numbers else name
