from leaderboard.models import revisions  # noqa: F401
from leaderboard.models.benchmarks import Benchmark, Dataset, Download, Edition, Rescore
from leaderboard.models.blobs import Blob, Chunk, Damage, StorageNamespace
from leaderboard.models.evaluations import Evaluation, FinishedStage, StoredSums
from leaderboard.models.notices import Notice
from leaderboard.models.operations import AuditEntry, Job, Mail, SentForm, Worker
from leaderboard.models.people import Invitation, Leaver, Membership, Team, Token, User
from leaderboard.models.publications import LeakCheck, Publication
from leaderboard.models.runs import Piece, Run
from leaderboard.models.submissions import Submission, Upload

__all__ = [
    "AuditEntry",
    "Benchmark",
    "Blob",
    "Chunk",
    "Damage",
    "Dataset",
    "Download",
    "Edition",
    "Evaluation",
    "FinishedStage",
    "Invitation",
    "Job",
    "LeakCheck",
    "Leaver",
    "Mail",
    "Membership",
    "Notice",
    "Piece",
    "Publication",
    "Rescore",
    "Run",
    "SentForm",
    "StorageNamespace",
    "StoredSums",
    "Submission",
    "Team",
    "Token",
    "Upload",
    "User",
    "Worker",
]
