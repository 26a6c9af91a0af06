"""The kinds of object, and the encodings, that the node accepts."""

from pydicom import uid

from pleura.scans.dicom.pixel_data import SYNTAXES

RETIRED_CLASSES = (uid.UID("1.2.840.10008.5.1.4.1.1.6"), uid.UID("1.2.840.10008.5.1.4.1.1.3"))
"""The ultrasound still and cine of older scanners."""

STORAGE_CLASSES = (
    uid.UltrasoundImageStorage,
    uid.UltrasoundMultiFrameImageStorage,
    *RETIRED_CLASSES,
    uid.ComputedRadiographyImageStorage,
    uid.DigitalXRayImageStorageForPresentation,
    uid.DigitalXRayImageStorageForProcessing,
    uid.CTImageStorage,
    uid.EnhancedCTImageStorage,
    uid.LegacyConvertedEnhancedCTImageStorage,
    # Handheld probes and film digitisers send these.
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
)

_LOSSLESS = (
    uid.ExplicitVRLittleEndian,
    *uid.UncompressedTransferSyntaxes,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.RLELossless,
)
TRANSFER_SYNTAXES = tuple(dict.fromkeys([*_LOSSLESS, *SYNTAXES, *uid.MPEGTransferSyntaxes]))
"""Best first, so that a sender that offers a choice is never asked to compress with loss."""
