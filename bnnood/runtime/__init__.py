"""What every other folder needs: devices, tiles, process settings, storage, checks and errors."""
