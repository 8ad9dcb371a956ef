"""The nightly job: list what changed on the Hub, queue it durably, and work through the queue."""
