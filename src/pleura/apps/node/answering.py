"""From a received scan to its report and overlay, with the pooled answer of its study."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from pleura.apps.answers import finding_states, outcome_of, scope_of, without_answer
from pleura.apps.node.clinical import ClinicalRule
from pleura.apps.node.origin import Citation, Origin
from pleura.apps.node.overlay import overlay_image
from pleura.apps.node.report import Author, Statement, structured_report
from pleura.apps.node.spool import Job, Spool
from pleura.apps.service import error_summary, file_digest, log
from pleura.errors import Message
from pleura.models.model import Model
from pleura.models.prediction import Prediction, Status
from pleura.scans.dicom.examination import patient_of
from pleura.scans.dicom.series import is_consecutive
from pleura.version import __version__

# More than one, since the process may have been killed through no fault of the scan's.
MOST_ATTEMPTS = 3
_LATE = (
    "{late} came after {count:,} had been reported on, so no report is of the whole series; "
    "send all of it again"
)
# A study's UID should be enough, but anonymisers and test scanners give one UID to many patients.
_MUST_AGREE = (
    *("StudyInstanceUID", "StudyDate", "AccessionNumber", "InstitutionName"),
    *("PatientID", "IssuerOfPatientID", "PatientName", "PatientBirthDate", "PatientSex"),
)


@dataclass(frozen=True)
class _ScanRecord:
    """What the spool remembers of a scan. It holds neither the patient's name nor their id."""

    key: str
    """The same for a scan that comes again, even in another encoding, so that it counts once."""
    scan: Citation
    answer: Prediction


_STUDY = TypeAdapter(list[_ScanRecord])


@dataclass(frozen=True, kw_only=True)
class Answerer:
    """Takes jobs from the spool, and writes each one's report and overlay."""

    model: Model
    author: Author
    clinical: ClinicalRule
    with_overlay: bool
    spool: Spool

    def handle(self, job: Job) -> None:
        """Answer a job. An `OSError` from the spool leaves it in place, to be taken again."""
        if not job.is_answered:
            results = self._counted_attempt(job)
            if results is None:
                self.spool.set_aside(job)
                log.error("%s: no report could be made. It is kept in %s.", job, self.spool.failed)
                return
            job.record_results(results)
        self.spool.post(job)

    def _counted_attempt(self, job: Job) -> dict[str, bytes] | None:
        """Make the results. The count of attempts stays raised only if the process dies."""
        crashes = job.attempts
        if crashes > MOST_ATTEMPTS:
            return None
        job.record_attempts(crashes + 1)
        try:
            return self._results(job, crashes)
        except Exception as error:
            log.error("%s: its report failed (%s).", job, error_summary(error))
            return None
        finally:
            job.record_attempts(crashes)

    def _results(self, job: Job, crashes: int) -> dict[str, bytes]:
        files, earlier = job.files, self.spool.earlier_slices(job)
        names = {file.name for file in files}
        if not names or names < earlier:
            log.info("%s: holds nothing that has not been reported on.", job)
            return {}
        origin = Origin.read(files)
        values = self.clinical.values(origin.text)
        if not earlier <= names:
            late = Message("late_slices", _LATE, late=_slices(names - earlier), count=len(earlier))
            outcome = without_answer(Status.REFUSED, late)
        elif crashes == MOST_ATTEMPTS:
            why = Message("node_crashed", "the node stopped {n} times on this scan", n=crashes)
            outcome = without_answer(Status.ERROR, why)
        else:
            outcome = outcome_of(self.model, files, values, explain=self.with_overlay)
        answer, explanation = outcome
        if job.is_series and answer.prediction is not None:
            answer = replace(answer, reason=Message.joined([answer.reason, _extent(origin, files)]))
            explanation = explanation and replace(explanation, prediction=answer)
        statements = [Statement(answer, [origin.citation], finding_states(self.model, answer))]
        results, so_far = self._updated_study(job, origin, answer)
        # The same scan with the same answer gets the same UIDs, so a PACS keeps one copy.
        contents = [self.spool.name_for(file_digest(file)) for file in files]
        facts = [contents, self.author, __version__, values, answer.in_words()]
        if pooled := self._pooled(so_far):
            statements.append(pooled)
            facts.append(so_far)
        name, scope = self.spool.name_for(*facts), scope_of(self.model.card)
        report = structured_report(name, origin, statements, self.author, values, scope)
        results[f"{name}-report.dcm"] = report
        if self.with_overlay:
            overlay = overlay_image(name, origin, statements, explanation, scope)
            results[f"{name}-overlay.dcm"] = overlay
        log.info("%s: %s, as result %s.", job, answer.status, name)
        return results

    def _updated_study(
        self, job: Job, origin: Origin, answer: Prediction
    ) -> tuple[dict[str, bytes], list[_ScanRecord]]:
        """The study's new record, to be stored with the results, and its scans up to this one."""
        if not (pseudonym := patient_of(origin.header.dataset).pseudonym):
            return {}, []
        identity = [pseudonym, *map(origin.text, _MUST_AGREE)]
        name = self.spool.name_for(identity, self.author.model_digest, __version__) + ".json"
        key = job.folder.name if job.is_series else origin.instances[0]
        bare = replace(answer, path="", subject="", reason="", frames=())
        # Through JSON, so that it can be compared with the stored records.
        (new,) = _STUDY.validate_json(_STUDY.dump_json([_ScanRecord(key, origin.citation, bare)]))
        study = _STUDY.validate_json(self.spool.study_record(name) or b"[]")
        if new not in study:  # An unchanged answer keeps its place, and so its report's UIDs.
            study = [*(one for one in study if one.key != key), new]
        return {name: _STUDY.dump_json(study)}, study[: study.index(new) + 1]

    def _pooled(self, study: Sequence[_ScanRecord]) -> Statement | None:
        """The answer of `pleura predict --by-patient`, once two scans have an answer."""
        used = [one.scan for one in study if one.answer.prediction is not None]
        if len(used) < 2:
            return None
        answer = self.model.pool([one.answer for one in study])
        basis = (
            f"Pooled ({self.model.classifier.pool}) over the {len(used)} scans of this study that "
            f"had an answer by then: {'; '.join(scan.words for scan in used)}."
        )
        return Statement(answer, used, finding_states(self.model, answer), basis)


def _slices(files: Sized) -> str:
    return "1 slice" if len(files) == 1 else f"{len(files):,} slices"


def _extent(origin: Origin, files: Sized) -> Message:
    """DICOM does not say when a series is whole, so the answer says what it rests on."""
    places = origin.instance_numbers
    gaps = ", whose numbers have gaps" if places and not is_consecutive(places) else ""
    return Message("extent", "from the {slices} received{gaps}", slices=_slices(files), gaps=gaps)
