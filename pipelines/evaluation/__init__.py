"""Error rates and calibration, from manifests of labelled calls."""
