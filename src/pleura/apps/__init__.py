"""The front ends: the command, the web pages, the Telegram bot and the DICOM node."""
