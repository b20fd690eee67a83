reviewers: [super-1, super-2, super-3]
# The rest wait in the console.
approve: 1
