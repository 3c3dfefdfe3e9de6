-- Times are nanoseconds since the trace began. docs/sqlite.md explains the columns.
-- The file is new, and gets its name only when it is whole, so it needs no journal.
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
PRAGMA page_size = 16384;

CREATE TABLE StringIds (id INTEGER NOT NULL PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE NVTX_EVENTS (
    start INTEGER NOT NULL, end INTEGER, eventType INTEGER NOT NULL, rangeId INTEGER, category INTEGER,
    color INTEGER, text TEXT, globalTid INTEGER, endGlobalTid INTEGER, textId INTEGER, domainId INTEGER,
    uint64Value INTEGER, int64Value INTEGER, doubleValue REAL, uint32Value INTEGER, int32Value INTEGER,
    floatValue REAL, jsonTextId INTEGER, jsonText TEXT, binaryData TEXT
);

CREATE TABLE OSRT_API (
    start INTEGER NOT NULL, end INTEGER NOT NULL, eventClass INTEGER NOT NULL, globalTid INTEGER,
    nameId INTEGER NOT NULL, returnValue INTEGER NOT NULL, nestingLevel INTEGER, callchainId INTEGER NOT NULL
);

CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (
    start INTEGER NOT NULL, end INTEGER NOT NULL, eventClass INTEGER NOT NULL, globalTid INTEGER,
    correlationId INTEGER, nameId INTEGER NOT NULL, returnValue INTEGER NOT NULL, callchainId INTEGER
);

CREATE TABLE ThreadNames (nameId INTEGER NOT NULL, priority INTEGER, globalTid INTEGER);

CREATE TABLE PROCESSES (globalPid INTEGER, pid INTEGER, name TEXT);

CREATE TABLE DIAGNOSTIC_EVENT (
    timestamp INTEGER NOT NULL, timestampType INTEGER NOT NULL, source INTEGER NOT NULL,
    severity INTEGER NOT NULL, text TEXT NOT NULL, globalPid INTEGER
);

CREATE TABLE PROFILER_OVERHEAD (
    start INTEGER NOT NULL, end INTEGER NOT NULL, globalTid INTEGER, nameId INTEGER NOT NULL,
    overheadType INTEGER NOT NULL
);

CREATE TABLE TARGET_INFO_SESSION_START_TIME (
    utcEpochNs INTEGER, utcTime TEXT, localTime TEXT, systemClockNs INTEGER
);

CREATE TABLE META_DATA_EXPORT (name TEXT NOT NULL, value TEXT);

-- The rest are cutrace's own.

CREATE TABLE CUTRACE_CUDA_ARGUMENTS (
    globalTid INTEGER NOT NULL, correlationId INTEGER NOT NULL, stream INTEGER, bytes INTEGER,
    copyKind INTEGER, demangledName INTEGER, mangledName INTEGER, gridX INTEGER, gridY INTEGER,
    gridZ INTEGER, blockX INTEGER, blockY INTEGER, blockZ INTEGER, dynamicSharedMemory INTEGER
);

CREATE TABLE CUTRACE_CUDA_NAMES (
    globalPid INTEGER NOT NULL, kind TEXT NOT NULL, handle INTEGER NOT NULL, nameId INTEGER NOT NULL
);

CREATE TABLE CUTRACE_UNFINISHED_CALLS (
    start INTEGER NOT NULL, eventClass INTEGER NOT NULL, globalTid INTEGER NOT NULL, nameId INTEGER NOT NULL
);
