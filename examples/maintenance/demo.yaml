reviewers: [super-1, super-2, super-3]
approve: 2
