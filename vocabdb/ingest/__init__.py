"""From sources to committed revisions: threads fetch, worker processes parse and check, one thread writes."""
