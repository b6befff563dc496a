"""What a client and a BOINC app share: the markup and the shared memory. Standard library only."""
