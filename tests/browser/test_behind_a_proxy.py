"""A public site as an organiser runs it: TLS, PostgreSQL, Redis, S3, and no shared disk."""

from types import SimpleNamespace

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

import scoring
from benchmarks.stack import ETIDE, POSTGRES_FOLDERS, Stack, free_port, listening, wait_for
from tests import onnx_models
from tests.browser.steps import send, sign_up_with_team
from tests.support import make_logits, make_truth, program

TRUTH, INPUTS = make_truth(3), make_truth(3, seed=1)
CADDYFILE = """{
    admin off
    skip_install_trust
    auto_https disable_redirects
}
%s {
    bind 127.0.0.1
    tls internal
    reverse_proxy 127.0.0.1:%d
}"""


def test_a_browser_uploads_a_file_and_a_model(open_page):
    program("caddy"), program("redis-server"), program("initdb", *POSTGRES_FOLDERS)
    public = SimpleNamespace(url=f"https://127.0.0.1:{(port := free_port())}")
    with Stack(ETIDE_SITE_URL=public.url) as stack:
        stack.add_postgres(), stack.add_redis(), stack.add_s3()
        for name, array in {"truth": TRUTH, "inputs": INPUTS, "mine": make_logits(TRUTH)}.items():
            np.save(stack.folder / f"{name}.npy", array)
        (stack.folder / "mine.onnx").write_bytes(onnx_models.model())
        stack.seed("benchmark", slug="small", truth="truth.npy", inputs="inputs.npy")
        for part in ("web", "rank", "lpips", "models", "sweeper"):
            own = stack.environment | {"ETIDE_DATA_DIR": str(stack.folder / part)}
            options = ["--port", str(stack.port)] if part == "web" else []
            stack.start(part, ETIDE, "run", part, *options, env=own)
        (stack.folder / "Caddyfile").write_text(CADDYFILE % (public.url, stack.port))
        own = stack.environment | {"XDG_DATA_HOME": str(stack.folder)}
        stack.start("proxy", "caddy", "run", "--config", "Caddyfile", env=own)
        wait_for(lambda: stack.healthy() and listening(port))

        sign_up_with_team(page := open_page(public, ignore_https_errors=True), "student")
        for name in ("mine.npy", "mine.onnx"):
            page.goto("/boards/small/submit/")
            send(page, stack.folder / name, name)
            expected = scoring.score(stack.folder / name, TRUTH, inputs=INPUTS)["metrics"]
            expect(page.locator("[data-metric=lpips]")).to_contain_text("0.")
            for key in ("aiou", "lpips"):
                shown = float(page.locator(f"[data-metric={key}]").inner_text())
                assert shown == pytest.approx(expected[key], abs=6e-5)
        assert list(stack.folder.glob("*/files")) == []

        page.close()
        stack.stop("postgres")
        assert httpx.get(f"{stack.url}/healthz").status_code == 503
