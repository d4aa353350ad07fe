import hashlib
import secrets

from allauth.account.models import EmailAddress
from django.conf import settings
from django.contrib.admin.models import LogEntry
from django.contrib.contenttypes.models import ContentType
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.http import urlsafe_base64_encode

from leaderboard.details import Visibility
from leaderboard.errors import RefusalError
from leaderboard.models import Membership, Submission, Team, Token, User
from leaderboard.services import blobs, finals, jobs, teams
from leaderboard.services.locking import writing
from leaderboard.services.sent_forms import SAME_CLICK


@writing()
def create_token(user: User, name: str, click: str = "") -> str:
    """Return the new token's secret, which is stored only as a digest.

    `click` is a random value that identifies the form. Both requests of a double click have the
    same one. They get the same secret, but only while the token that the first created exists.
    """
    if earlier := user.tokens.filter(name=name).first():
        secret = _derive_secret(earlier.salt, click)
        is_recent = earlier.created_at > timezone.now() - SAME_CLICK
        if is_recent and earlier.digest == _digest(secret):
            return secret
        # Reloading the page that shows a new token sends its form again.
        raise RefusalError(
            f"You have a token named \u201c{name}\u201d already, and it is shown only once. "
            "Revoke it, or choose another name."
        )
    salt = secrets.token_hex()
    secret = _derive_secret(salt, click or secrets.token_hex())
    token = Token(user=user, name=name, salt=salt, digest=_digest(secret))
    token.full_clean()
    token.save()
    return secret


def _derive_secret(salt: str, click: str) -> str:
    secret_bytes = salted_hmac("token", f"{salt} {click}", algorithm="sha256").digest()
    return f"etide_{urlsafe_base64_encode(secret_bytes)}"


def revoke_token(user: User, token_id: int) -> str:
    """Returns its name."""
    if (token := user.tokens.filter(pk=token_id).first()) is None:
        raise RefusalError("That token is revoked already.")
    token.delete()
    return token.name


def user_for_token(secret: str) -> User | None:
    users = User.objects.select_related("membership")
    return users.filter(tokens__digest=_digest(secret), is_active=True).first()


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


@writing()
def create_first_admin() -> str | None:
    """Returns the password, or None if there is an admin already."""
    if User.objects.filter(is_superuser=True).exists() or User.objects.filter(username="admin"):
        return None
    password = secrets.token_urlsafe(15)
    admin = User.objects.create_superuser("admin", settings.ADMIN_EMAIL, password)
    EmailAddress.objects.create(user=admin, email=admin.email, verified=True, primary=True)
    return password


@writing()
def delete_account(user: User) -> None:
    if user.is_superuser and User.objects.filter(is_superuser=True, is_active=True).count() == 1:
        raise RefusalError("You are the only admin. Make someone else an admin first.")
    own = Submission.objects.filter(submitted_by=user)
    own.update(filename="", sender_digest=user.address_digest)
    team_ids = {
        *own.values_list("team", flat=True),
        *user.invitations.values_list("team", flat=True),
    }
    if membership := Membership.objects.filter(user=user).first():
        team_ids.add(membership.team_id)
        teams.end_membership(membership)
    about_user = LogEntry.objects.filter(content_type=ContentType.objects.get_for_model(User))
    about_user.filter(object_id=str(user.pk)).delete()
    user.delete()
    # A last member who has left holds an invitation, and can come back.
    for team in Team.objects.filter(pk__in=team_ids, memberships=None, invitations=None):
        _forget_deleted_members(team)


def _forget_deleted_members(team: Team) -> None:
    """Board rows stay, so that ranks others cite hold; what could name a person goes."""
    if not team.submissions.filter(submitted_by__isnull=False).exists():
        team.name = f"Former team {secrets.token_hex(3)}"
        team.save()
    for submission in team.submissions.filter(submitted_by=None):
        submission.paper_url = submission.code_url = submission.description = ""
        submission.extra_data = ""
        if submission.withdrawn or submission.visibility == Visibility.PRIVATE:
            submission.name = "Deleted entry"
            finals.mark_withdrawn(submission)
            blobs.discard(submission.predictions_id)
            submission.predictions = None
            jobs.cancel(evaluation__submission=submission)
        submission.save()
