import errno
import io
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from storages.backends.s3 import S3Storage
from urllib3.exceptions import HTTPError

from leaderboard.storage import StorageAwayError

# For GET and for HEAD.
_NOT_FOUND_CODES = ("NoSuchKey", "404")


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError, HTTPError) as error:
        if isinstance(error, ClientError) and error.response["Error"]["Code"] in _NOT_FOUND_CODES:
            raise FileNotFoundError(errno.ENOENT, "it is missing from the bucket") from error
        raise StorageAwayError(f"The bucket cannot be used ({type(error).__name__}).") from error


class _Body:
    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.close = stream.close

    def readinto(self, view: memoryview) -> int:
        with _translated_errors():
            data = self._stream.read(len(view))
        view[: len(data)] = data
        return len(data)


class Bucket(S3Storage):
    def __init__(self, **options: Any) -> None:
        super().__init__(
            # Threads would each hold a part of the upload in memory.
            transfer_config=TransferConfig(use_threads=False),
            # Several S3-compatible stores refuse the checksums that boto adds by default.
            client_config=Config(
                request_checksum_calculation="when_required",
                response_checksum_validation="when_required",
            ),
            **options,
        )

    def _save(self, name: str, content: Any) -> str:
        with _translated_errors():
            return super()._save(name, content)

    def open_at(self, name: str, offset: int) -> Any:
        """Streams, where `open` would fetch the whole object first."""
        with _translated_errors():
            try:
                return _Body(self.bucket.Object(name).get(Range=f"bytes={offset}-")["Body"])
            except ClientError as error:
                if error.response["Error"]["Code"] == "InvalidRange":
                    return io.BytesIO()  # the object ends before `offset`
                raise

    def names_in(self, folder: str) -> list[str]:
        with _translated_errors():
            return self.listdir(folder)[1]

    def list_all_names(self) -> Iterator[str]:
        with _translated_errors():
            yield from (summary.key for summary in self.bucket.objects.all())

    def exists(self, name: str) -> bool:
        with _translated_errors():
            return super().exists(name)

    def get_modified_time(self, name: str) -> datetime:
        with _translated_errors():
            return super().get_modified_time(name)

    def delete(self, name: str) -> None:
        with _translated_errors():
            super().delete(name)

    def free_bytes(self) -> int | None:
        return None
