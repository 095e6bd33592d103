BEGIN TRANSACTION;
CREATE TABLE messages (
    id TEXT PRIMARY KEY, queue TEXT NOT NULL, grp TEXT NOT NULL, body TEXT NOT NULL,
    sent_at REAL NOT NULL, visible_at REAL NOT NULL, receives INTEGER NOT NULL
);
INSERT INTO "messages" VALUES('97befe0e-20c3-4afe-98cb-084c5e09f392','traces','producer','not JSON',1.79907818138539910314e+09,1.79908118148717379564e+09,10);
INSERT INTO "messages" VALUES('5494607c-fb1d-44f7-bb11-2100f00f94f2','alerts','ws_0000000000000000','{"workspace_id":"ws_0000000000000000","judgestack":"judged","judge_id":"jdg_06641816635741f940b32322","trace_ids":["announced"]}',1.79908178166808843615e+09,1.79908178166808843615e+09,0);
INSERT INTO "messages" VALUES('00518c68-ac66-4766-8f13-5d1719bbbc78','scoring','jdg_06641816635741f940b32322','{"workspace_id":"ws_0000000000000000","judgestack":"score","judge_id":"jdg_06641816635741f940b32322","trace_ids":["queued"]}',1.79908178168133258819e+09,1.79908178168133258819e+09,0);
INSERT INTO "messages" VALUES('a6bf2aec-ebc4-47f1-bac1-1b2944c7331f','scoring','jdg_066418166399925bcd2fc827','{"workspace_id":"ws_0000000000000000","judgestack":"score","judge_id":"jdg_066418166399925bcd2fc827","trace_ids":["queued"]}',1.79908178168265962598e+09,1.79908178168265962598e+09,0);
INSERT INTO "messages" VALUES('f3c94b02-35b5-4ae8-bfc9-6ab349531723','scoring','calibration_jdg_0664181663b92a72f1fb3f5b','{"workspace_id":"ws_0000000000000000","judgestack":"run_job","job_id":"calibration_jdg_0664181663b92a72f1fb3f5b"}',1.79908178168782114988e+09,1.79908178168782114988e+09,0);
INSERT INTO "messages" VALUES('221e8f51-a87b-472c-930e-4de0a6f5e565','scoring','backfill_066418167f30522f4bebabbd','{"workspace_id":"ws_0000000000000000","judgestack":"run_job","job_id":"backfill_066418167f30522f4bebabbd"}',1.79908178169206809998e+09,1.79908178169206809998e+09,0);
INSERT INTO "messages" VALUES('e9718186-2ffb-469d-9548-be8324f35534','traces','ws_0000000000000000','{"workspace_id":"ws_0000000000000000","judgestack":"arrived","trace_ids":["arrived"]}',1.79908178169445538523e+09,1.79908178169445538523e+09,0);
INSERT INTO "messages" VALUES('a0c4c7ce-129d-464d-b88c-2aeee403dead','traces','producer','{"traces": [{"id": "produced", "input": "q", "output": "a"}]}',1.7990817816955082416e+09,1.7990817816955082416e+09,0);
INSERT INTO "messages" VALUES('8a766c30-e73e-46d9-ae2a-b0c40a6cd2f8','alerts','ws_0000000000000000','{"workspace_id":"ws_0000000000000000","judgestack":"deliver","alert_id":"alr_066418166458b1a1898c109a","delivery_id":"msg_066418167f4f86949914c556"}',1.79908178169992828375e+09,1.79908178169992828375e+09,0);
INSERT INTO "messages" VALUES('7a956364-100f-4d8b-94f8-f52716f0a964','alerts','ws_0000000000000000','{"workspace_id":"ws_0000000000000000","judgestack":"check_alerts"}',1.79908178170354795459e+09,1.79908178170354795459e+09,0);
INSERT INTO "messages" VALUES('f32b354f-3ede-46fe-b2dc-b5dd4a078456','scoring','compare_066418167c723f3108def22d','{"workspace_id":"ws_0000000000000000","judgestack":"run_job","job_id":"compare_066418167c723f3108def22d"}',1.79908178170457482341e+09,1.79908178170457482341e+09,0);
INSERT INTO "messages" VALUES('8912eb67-c11f-41bc-abd8-3ad82516a7b7','scoring','erasure_066418167d04ebeac59e6bf0','{"workspace_id":"ws_0000000000000000","judgestack":"run_job","job_id":"erasure_066418167d04ebeac59e6bf0"}',1.79908178170457482341e+09,1.79908178170457482341e+09,0);
INSERT INTO "messages" VALUES('cb43fab2-fdbf-42a3-98c6-43b33ee2f57c','scoring','draft_066418167cac3b4aad6377f6','{"workspace_id":"ws_0000000000000000","judgestack":"run_job","job_id":"draft_066418167cac3b4aad6377f6"}',1799081781.70589,1799081781.70589,0);
INSERT INTO "messages" VALUES('5e9736ce-235f-4e32-b98d-70c80ebd960d','scoring','import_066418167ceb7e753ab9e535','{"workspace_id":"ws_0000000000000000","judgestack":"run_job","job_id":"import_066418167ceb7e753ab9e535"}',1799081781.70589,1799081781.70589,0);
INSERT INTO "messages" VALUES('6b604dc4-425e-4ee5-8e3c-2bcd12ff518d','scoring','improve_066418167c9266a608bcac6c','{"workspace_id":"ws_0000000000000000","judgestack":"run_job","job_id":"improve_066418167c9266a608bcac6c"}',1.79908178170716309546e+09,1.79908178170716309546e+09,0);
COMMIT;
