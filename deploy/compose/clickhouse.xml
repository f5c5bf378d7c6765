<clickhouse>
    <send_crash_reports>
        <enabled>false</enabled>
        <send_logical_errors>false</send_logical_errors>
    </send_crash_reports>
    <logger>
        <level>information</level>
    </logger>
    <!-- These two keep the server's messages for ever, and a message can quote the id of a user who is later erased. -->
    <text_log remove="1"/>
    <error_log remove="1"/>
    <query_log replace="1">
        <database>system</database>
        <table>query_log</table>
        <partition_by>event_date</partition_by>
        <ttl>event_date + INTERVAL 7 DAY</ttl>
    </query_log>
    <part_log replace="1">
        <database>system</database>
        <table>part_log</table>
        <partition_by>event_date</partition_by>
        <ttl>event_date + INTERVAL 7 DAY</ttl>
    </part_log>
</clickhouse>
