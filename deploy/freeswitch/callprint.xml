<!-- Streams the caller's side of each inbound call to Callprint, and lets the call go on through the dialplan.
     Put this first in the public context, and set callprint_token in vars.xml to Callprint's freeswitch_token. -->
<include>
  <extension name="callprint" continue="true">
    <!-- The caller chooses their own caller id, so only digits reach the JSON. -->
    <condition field="caller_id_number" expression="^(\+?\d+)$" break="never">
      <action application="set" data="callprint_caller=$1"/>
    </condition>
    <condition>
      <action application="set" data='STREAM_EXTRA_HEADERS={"Authorization":"Bearer $${callprint_token}"}'/>
      <!-- sip_verstat_detailed is empty unless sofia_stir_shaken_vs has checked the call's signature. -->
      <!-- mono is the caller alone. With mixed, the agent's voice would be scored as the caller's. -->
      <action application="set"
              data='api_on_answer=uuid_audio_stream ${uuid} start ws://127.0.0.1:8765/ mono 8k {"uuid":"${uuid}","caller":"${callprint_caller}","verstat":"${sip_verstat_detailed}"}'/>
    </condition>
  </extension>
</include>
