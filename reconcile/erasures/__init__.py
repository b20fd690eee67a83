"""What an erasure covers, and what it leaves. Whoever stores content asks here first."""
