import re
from typing import Any

from anyascii import anyascii
from django.contrib.auth.models import AbstractUser
from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models, transaction
from django.db.models.functions import Lower
from django.utils.crypto import salted_hmac

# JSON can carry half of a surrogate pair, which no database can store.
one_line = RegexValidator(
    r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]",
    "Use one line of text, without control characters or broken ones.",
    inverse_match=True,
)
plain_text = RegexValidator(
    r"[\x00\ud800-\udfff]",
    "Remove the NUL or broken characters.",
    inverse_match=True,
)


_RESERVED = ("anonymous", "baseline")


class User(AbstractUser):
    def save(self, *args: Any, **options: Any) -> None:
        # Django sets this for a new password, but not when it only upgrades the hash.
        new_password = self.pk and self._password is not None  # type: ignore[attr-defined]
        with transaction.atomic():
            super().save(*args, **options)
            if new_password:
                self.tokens.all().delete()

    @property
    def address_digest(self) -> str:
        """All that is kept of a deleted account, to know the person if they sign up again."""
        address = self.email.casefold() or f"user {self.pk}"
        return salted_hmac("address", address, algorithm="sha256").hexdigest()


class Token(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=60, validators=[one_line])
    digest = models.CharField(max_length=64, unique=True)
    # Random. It is part of what the secret derives from, so deleting the row destroys the secret.
    salt = models.CharField(max_length=64, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name


class Team(models.Model):
    name = models.CharField(max_length=60, validators=[one_line])
    suspended = models.BooleanField(
        default=False, help_text="Its members cannot submit, not even if they leave it."
    )
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                Lower("name"), name="team_name", violation_error_message="That name is taken."
            )
        ]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        stored = Team.objects.filter(pk=self.pk, name=self.name)
        if re.sub(r"\W", "", anyascii(self.name)).lower() in _RESERVED and not stored.exists():
            raise ValidationError({"name": "Boards use that word for entries that show no team."})

    def save(self, *args: Any, **options: Any) -> None:
        super().save(*args, **options)
        if not self.suspended:
            self.leavers.all().delete()


class Leaver(models.Model):
    """Someone who left a suspended team. They stay suspended for as long as the team is."""

    team = models.ForeignKey(Team, models.CASCADE, related_name="leavers")
    user = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    address_digest = models.CharField(max_length=64)


class Membership(models.Model):
    user = models.OneToOneField(User, models.CASCADE, related_name="membership")
    team = models.ForeignKey(Team, models.CASCADE, related_name="memberships")
    is_owner = models.BooleanField(default=False)

    class Meta:
        ordering = ["pk"]


class Invitation(models.Model):
    team = models.ForeignKey(Team, models.CASCADE, related_name="invitations")
    invitee = models.ForeignKey(User, models.CASCADE, related_name="invitations")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "invitee"], name="one_invitation")]
