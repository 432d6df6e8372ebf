<?xml version="1.0" encoding="UTF-8"?>
<!-- Streams the caller's side to Callprint while the call rings through to a person. As a TwiML Bin, Twilio fills
     in the names in double braces. The url must be Callprint's twilio_url, letter for letter. -->
<Response>
  <Start>
    <Stream url="wss://callprint.example.com/twilio" track="inbound_track">
      <Parameter name="caller" value="{{From}}"/>
      <!-- The carrier's word on that number. Twilio gives it to the webhook, and to a stream only in this way. -->
      <Parameter name="StirVerstat" value="{{StirVerstat}}"/>
      <Parameter name="callee" value="{{To}}"/>
      <!-- Without a claim, the caller's number is used: <Parameter name="claim" value="alice"/> -->
    </Stream>
  </Start>
  <Dial>+15555550123</Dial>
</Response>
