"""The cast: an owner and a team mate, an outsider with a team of their own, and an admin."""

import pytest
import xxhash
from allauth.account.models import EmailAddress
from django.core.cache import cache

from leaderboard.models import Membership, User
from leaderboard.services import limits, teams
from scoring.engine import steps
from scoring.results.stages import LPIPS
from tests.leaderboard.site import Person, make_benchmark


@pytest.fixture(autouse=True)
def _own_files_and_limits(settings, tmp_path):
    options = {"OPTIONS": {"location": tmp_path / "files"}}
    settings.STORAGES = settings.STORAGES | {"default": settings.STORAGES["default"] | options}
    settings.SPARE_DISK_BYTES = 0
    cache.clear()
    limits._tally_of.cache_clear()


_lpips_by_batch = {}


@pytest.fixture(autouse=True)
def _cache_lpips(monkeypatch):
    """These tests score the same few files many times, and LPIPS is the slowest pure step."""
    measure = steps.STAGE_STEPS[LPIPS]

    def measure_once(batch):
        if batch.setting.on_device:
            return measure(batch)
        arrays = (batch.exact, batch.truth.cells)
        key = (batch.setting.network.digest, batch.values, *map(xxhash.xxh3_128_digest, arrays))
        if key not in _lpips_by_batch:
            _lpips_by_batch[key] = measure(batch)
        return _lpips_by_batch[key]

    monkeypatch.setitem(steps.STAGE_STEPS, LPIPS, measure_once)


@pytest.fixture
def bench(db):
    return make_benchmark()


@pytest.fixture
def owner(db):
    person = Person("owner")
    teams.create(person.user, "Hidden Lab")
    return person


@pytest.fixture
def mate(owner):
    person = Person("mate")
    Membership.objects.create(user=person.user, team=owner.user.membership.team)
    return person


@pytest.fixture
def outsider(db):
    person = Person("outsider")
    teams.create(person.user, "Rivals")
    return person


@pytest.fixture
def admin(db):
    return Person("admin", is_staff=True, is_superuser=True)


@pytest.fixture
def with_mail(settings, owner, mate):
    settings.MAIL_CONFIGURED = True
    for user in User.objects.all():
        EmailAddress.objects.create(user=user, email=user.email, verified=True, primary=True)
