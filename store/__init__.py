"""Where rows and definitions come from: files, CSV and SQL."""
