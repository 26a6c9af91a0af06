"""The DICOM node: receiving -> spool -> answering -> spool -> delivering."""
