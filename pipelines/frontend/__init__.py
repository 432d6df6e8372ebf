"""From audio to frames: files, the band limit, the speech gate, line quality and the recognizers."""
