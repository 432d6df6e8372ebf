"""Audio that arrives without SIP: AudioSocket, WebSocket and WebRTC."""
