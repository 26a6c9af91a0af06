"""The Telegram bot: send a scan, get the answer and its picture."""
