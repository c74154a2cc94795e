//! The functions and methods that matter, in all the languages at once.

use crate::files::Access;
use crate::words::{Words, split_name};

#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    /// Acts on the file in its first argument, or else on what it is called on.
    Touches(Access),
    /// Acts on what it is called on, whatever its arguments.
    TouchesOwn(Access),
    /// Takes a source and a destination.
    Carries(Access),
    /// Takes a file and a mode.
    Opens,
    Starts,
    Queries,
    /// Loses data in a database or a cloud account.
    Loses,
    Evaluates,
}

/// By name alone, or as `owner.name` where the name is too common.
const MEANINGS: [(Meaning, Words); 13] = [
    (
        Meaning::Touches(Access::Delete),
        Words(
            "rmtree rmSync rmdirSync unlinkSync unlink removedirs rm_rf rm_r rm_f rm remove_dir
            remove_entry remove_entry_secure remove_tree rimraf rimrafSync removeSync emptyDirSync
            truncateSync send2trash os.remove os.truncate fs.remove fs.rmdir Deno.remove File.delete
            FileUtils.remove file.remove",
        ),
    ),
    (
        Meaning::Touches(Access::Edit),
        Words(
            "writeFileSync writeFile appendFileSync appendFile createWriteStream writeTextFile
            file_put_contents File.write Bun.write",
        ),
    ),
    (Meaning::Touches(Access::Open), Words("readFileSync readFile file_get_contents File.read")),
    (Meaning::Touches(Access::Alter), Words("os.chmod os.chown chmodSync chownSync")),
    (Meaning::TouchesOwn(Access::Edit), Words("write_text write_bytes")),
    (Meaning::TouchesOwn(Access::Open), Words("read_text read_bytes")),
    (Meaning::Carries(Access::Move), Words("renameSync shutil.move os.rename os.replace File.rename FileUtils.mv")),
    (Meaning::Carries(Access::Copy), Words("copyfile copytree shutil.copy shutil.copy2 copyFileSync cpSync")),
    (Meaning::Opens, Words("open fopen")),
    (
        Meaning::Starts,
        Words(
            "system popen Popen execSync execFile execFileSync spawnSync check_output check_call
            getoutput getstatusoutput execv execvp execl execlp shell_exec passthru proc_open capture2
            capture3 subprocess.run subprocess.call pty.spawn Process.spawn Bun.spawn Deno.Command
            os.execute",
        ),
    ),
    (Meaning::Queries, Words("execute executescript query exec_driver_sql $executeRawUnsafe raw")),
    (
        Meaning::Loses,
        Words(
            "drop_all drop_database dropDatabase drop_collection dropCollection dropIndexes dropUser
            delete_many deleteMany updateMany delete_all destroy_all update_all flushall flushdb
            flushAll shutdownServer delete_bucket delete_objects delete_table delete_db_instance
            terminate_instances requests.delete",
        ),
    ),
    (Meaning::Evaluates, Words("eval exec")),
];

/// Libraries whose calls act on a database, a queue or a cloud account.
const CLIENTS: Words = Words(
    "boto3 botocore aws-sdk Aws azure googleapiclient bigquery firestore firebase_admin firebase-admin
    pymongo mongodb mongoose motor redis ioredis Redis elasticsearch opensearchpy cassandra neo4j
    pymilvus qdrant_client weaviate pinecone influxdb_client minio supabase pika kafka confluent_kafka
    Sidekiq Resque kubernetes hvac stripe Stripe huggingface_hub wandb mlflow",
);

pub fn is_client_library(name: &str) -> bool {
    name.len() > 2 && CLIENTS.has(name)
        || ["@aws-sdk/", "@google-cloud/", "@azure/"].iter().any(|scope| name.starts_with(scope))
}

/// Whether a call of such a library says that it destroys, as `purge_queue` and `DeleteBucketCommand` do.
pub fn says_it_destroys(name: &str) -> bool {
    let verbs = Words("delete drop purge destroy terminate truncate deregister prune");
    split_name(name).iter().take(2).any(|word| verbs.has(word))
}

pub fn meaning(owner: &str, name: &str) -> Option<Meaning> {
    let qualified = format!("{owner}.{name}");
    let found = MEANINGS.iter().find(|(_, names)| names.has(name) || names.has(&qualified));
    found.map(|(meaning, _)| *meaning)
}
