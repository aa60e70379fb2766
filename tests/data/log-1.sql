BEGIN TRANSACTION;
CREATE TABLE feedback (
	id INTEGER NOT NULL, 
	request_id VARCHAR NOT NULL, 
	time VARCHAR NOT NULL, 
	source VARCHAR NOT NULL, 
	correct BOOLEAN, 
	reference JSON, 
	PRIMARY KEY (id), 
	FOREIGN KEY(request_id) REFERENCES requests (id)
);
INSERT INTO "feedback" VALUES(1,'e8066a7acf9c4a11a126ecfbca3e692b','2026-12-25T17:55:01.442175+00:00','user',0,NULL);
CREATE TABLE meta (
	"key" VARCHAR NOT NULL, 
	value VARCHAR NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "meta" VALUES('version','1');
CREATE TABLE requests (
	id VARCHAR NOT NULL, 
	time VARCHAR NOT NULL, 
	kind VARCHAR NOT NULL, 
	route VARCHAR NOT NULL, 
	model VARCHAR, 
	policy VARCHAR NOT NULL, 
	action VARCHAR NOT NULL, 
	confidence FLOAT, 
	total_tokens INTEGER NOT NULL, 
	cost FLOAT, 
	request JSON NOT NULL, 
	result JSON NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "requests" VALUES('e8066a7acf9c4a11a126ecfbca3e692b','2026-12-25T17:55:01.414522+00:00','check','default',NULL,'7b21132ba35bd06ef2475352ea22c04b2d1079b60c249cd46be7ffd2567b7595','abstain',1.57900467706217850771e-01,0,0.0,'{"messages": [{"role": "user", "content": "How many?"}], "question": "How many?", "stakes": 0.5, "samples": ["7", "8"], "votes": {}}','{"id": "e8066a7acf9c4a11a126ecfbca3e692b", "text": "I can''t give a reliable answer to that.", "action": "abstain", "reason": "The samples disagree: confidence 0.15 is under 0.5.", "confidence": 0.15790046770621785, "checked": true, "draft": "7", "claims": [{"text": "7", "start": 0, "end": 1, "statement": "7.", "score": 0.19248656504842016, "verdict": "unchecked", "citations": [], "conclusion": null, "signals": {"backing": 0.16666666666666666, "leaning": 0.16666666666666666, "overlap": 0.16666666666666666}}], "steps": [], "signals": {"agreement": 0.19248656504842016, "vote": 0.5, "consistent_share": 0.5, "semantic_entropy": 0.6931471805599453}, "trace": [{"move": "check", "why": "The answer was given, so none is generated.", "k": 2, "draft": "7", "confidence": 0.15790046770621785, "signals": {"agreement": 0.19248656504842016, "vote": 0.5, "consistent_share": 0.5, "semantic_entropy": 0.6931471805599453}, "tokens": 0, "seconds": 0.2159918609995657, "notes": [], "steps": []}, {"move": "abstain", "why": "The samples disagree: confidence 0.15 is under 0.5.", "k": 2, "draft": "7", "confidence": 0.15790046770621785, "signals": {"agreement": 0.19248656504842016, "vote": 0.5, "consistent_share": 0.5, "semantic_entropy": 0.6931471805599453}, "tokens": 0, "seconds": 0.21612714399998367, "notes": [], "steps": []}], "usage": {"calls": 0, "prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0, "cost": 0.0, "seconds": 0.2161376839994773}, "route": "default", "model": null, "policy": "7b21132ba35bd06ef2475352ea22c04b2d1079b60c249cd46be7ffd2567b7595", "guarantee": null}');
CREATE INDEX ix_requests_time ON requests (time);
CREATE INDEX ix_requests_route ON requests (route);
CREATE INDEX ix_feedback_request_id ON feedback (request_id);
COMMIT;
