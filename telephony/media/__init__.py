"""Audio on the wire: RTP, SRTP, SDP and the codecs."""
