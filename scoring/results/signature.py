from scoring import protocol


def signature(truth_digest: str, backbone: str | None, version: int = protocol.VERSION) -> str:
    """Names all that defines a result. Two results are comparable if their signatures are equal."""
    return f"protocol:{version}|truth:{truth_digest[:16]}|lpips:{backbone or 'none'}"
