reviewers: [lead-1]
