"""What outlives the jobs: booked runs of pods, prices, and the fairshare ledger."""
