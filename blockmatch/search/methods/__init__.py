"""The search methods. Each has `search(job)`; `search/job.py` gives the contract."""
